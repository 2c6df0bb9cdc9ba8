"""A real Prometheus server scrapes the daemon and evaluates the alerts."""

import json
import re
import subprocess
import time
import urllib.parse

import loopback


def poll(attempt, what):
    deadline = time.monotonic() + 60
    while not (result := attempt()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)
    return result


def ask(address, path):
    """None until the server is ready."""
    with loopback.connect(address) as connection:
        response, content = loopback.exchange(connection, f"/api/v1/{path}")
    return json.loads(content)["data"] if response.status == 200 else None


def value_of(address, expression):
    data = ask(address, f"query?{urllib.parse.urlencode({'query': expression})}")
    return data and data["result"] and data["result"][0]["value"][1]


def evaluated_rules(address):
    (group,) = ask(address, "rules")["groups"]
    return all(rule["health"] != "unknown" for rule in group["rules"]) and group["rules"]


def test_scrape(binary, deploy, example, tmp_path):
    settings, log = tmp_path / "prometheus.yaml", tmp_path / "log"
    command = ["prometheus", f"--config.file={settings}", "--web.listen-address=127.0.0.1:0"]
    with loopback.daemon(binary) as daemon, log.open("w") as errors:
        loopback.fetch(daemon.address, "/v1/compile", example)
        job = {"job_name": "dealias", "static_configs": [{"targets": [daemon.address]}]}
        rules = [str(deploy / "prometheus/alerts.yaml")]
        intervals = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        settings.write_text(
            json.dumps({"global": intervals, "scrape_configs": [job], "rule_files": rules})
        )
        with subprocess.Popen(
            [*command, f"--storage.tsdb.path={tmp_path}/data"], stderr=errors
        ) as server:
            try:
                pattern = re.compile(r'"Listening on".* address=(\S+)')
                address = poll(lambda: pattern.search(log.read_text()), "it listens")[1]
                requests = 'dealias_requests_total{route="/v1/compile", status="200"}'
                assert poll(lambda: value_of(address, requests), "it has scraped") == "1"
                assert value_of(address, 'up{job="dealias"}') == "1"
                assert value_of(address, "dealias_scratch_limit_bytes") == str(64 << 30)
                rules = poll(lambda: evaluated_rules(address), "the alerts are evaluated")
                assert {rule["health"] for rule in rules} == {"ok"}
                assert "firing" not in {rule["state"] for rule in rules}
            finally:
                server.terminate()
