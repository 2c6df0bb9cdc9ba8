"""Each configuration file passes its own tool, and agrees with the daemon that it describes."""

import re

import loopback
import pytest
import yaml


@pytest.fixture
def pod(deploy):
    deployment, *_ = yaml.safe_load_all((deploy / "kubernetes/dealias.yaml").read_text())
    return deployment["spec"]["template"]["spec"]


@pytest.fixture
def serve_with(binary, run, monkeypatch):
    """A daemon with these environment variables, each of which must be one of its settings."""

    def start(environment):
        flags = run(binary, "serve", "--help").split()
        for name, value in environment.items():
            assert name.replace("DEALIAS_", "--").replace("_", "-").lower() in flags
            monkeypatch.setenv(name, value)
        return loopback.daemon(binary, "--drain-delay", "0")

    return start


def test_kubernetes_schemas(run):
    report = run("kubernetes-validate", "--strict", "deploy/kubernetes/dealias.yaml")
    assert report.count("passed for resource") == 4, report


def test_kubernetes_settings_and_probes(pod, serve_with):
    (container,) = pod["containers"]
    with serve_with({entry["name"]: entry["value"] for entry in container["env"]}) as server:
        for probe in ("readinessProbe", "livenessProbe"):
            assert b'"ok"' in loopback.fetch(server.address, container[probe]["httpGet"]["path"])


def test_compose(run, serve_with):
    resolved = run("docker-compose", "-f", "deploy/container/compose.yaml", "config")
    with serve_with(yaml.safe_load(resolved)["services"]["dealias"]["environment"]) as server:
        assert b"\ndealias_workers 2\n" in loopback.fetch(server.address, "/metrics")


def test_systemd_unit(make, run, tmp_path):
    make("install", f"PREFIX={tmp_path}")
    unit = tmp_path / "lib/systemd/system/dealias.service"
    assert "dealias" not in run("systemd-analyze", "verify", unit)
    report = run("systemd-analyze", "security", "--offline=true", "--threshold=15", unit)
    print(report.splitlines()[-1])


def test_alerts_fire_when_they_should(run):
    run("promtool", "check", "rules", "deploy/prometheus/alerts.yaml")
    run("promtool", "test", "rules", "tests/deploy/alerts_test.yaml")


def test_alerts_read_metrics_that_exist(deploy, binary, example):
    wanted = set(re.findall(r"dealias_\w+", (deploy / "prometheus/alerts.yaml").read_text()))
    with loopback.daemon(binary) as server:
        loopback.fetch(server.address, "/v1/compile", example)
        metrics = loopback.fetch(server.address, "/metrics").decode()
    assert wanted and wanted <= set(re.findall(r"^dealias_\w+", metrics, re.MULTILINE))
