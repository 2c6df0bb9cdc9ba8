"""The manifests on a real API server, in a namespace at the restricted Pod Security level.

There is no controller and no node, so the test makes the Deployment's pod itself, and nothing runs.
"""

import contextlib
import json
import secrets
import socket
import subprocess
import time
from pathlib import Path

import pytest

MANIFESTS = Path(__file__).parent.parent.parent / "deploy/kubernetes/dealias.yaml"
PATIENCE = 180  # seconds


@contextlib.contextmanager
def running(log, *command):
    with (
        open(log, "w") as file,
        subprocess.Popen(command, cwd=log.parent, stdout=file, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, port, token = tmp_path_factory.mktemp("cluster"), free_port(), secrets.token_hex()
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    (folder / "config").touch()
    subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True)
    client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = ["etcd", f"--listen-client-urls={client}", f"--advertise-client-urls={client}"]
    etcd += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
    etcd += [f"--initial-cluster=default={peer}"]
    server = [
        "kube-apiserver",
        f"--etcd-servers={client}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        "--cert-dir=.",
        "--token-auth-file=tokens",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://127.0.0.1",
        "--service-account-key-file=key",
        "--service-account-signing-key-file=key",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]

    def run(*arguments, check=True, **options):
        command = ["kubectl", f"--kubeconfig={folder}/config", f"--cache-dir={folder}/cache"]
        command += [f"--server=https://127.0.0.1:{port}", f"--token={token}"]
        command += [f"--certificate-authority={folder}/apiserver.crt", "--namespace=restricted"]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, **options)
        assert not (check and done.returncode), done.stderr
        return done

    with running(folder / "etcd.log", *etcd), running(folder / "server.log", *server) as process:
        deadline = time.monotonic() + PATIENCE
        while run("get", "--raw=/readyz", check=False).returncode:
            alive = process.poll() is None and time.monotonic() < deadline
            assert alive, (folder / "server.log").read_text()[-4000:]
            time.sleep(0.5)
        run("create", "namespace", "restricted")
        levels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        run("label", "namespace", "restricted", *levels)
        run("create", "serviceaccount", "default")
        yield run


@pytest.fixture(scope="module")
def applied(kubectl):
    return kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", MANIFESTS)


@pytest.fixture
def pod(kubectl, applied):
    deployment = json.loads(kubectl("get", "deployment/dealias", "--output=json").stdout)
    pod = {"apiVersion": "v1", "kind": "Pod", **deployment["spec"]["template"]}
    pod["metadata"]["generateName"] = "dealias-"
    return pod


def test_every_resource_is_taken_without_a_warning(applied):
    assert (applied.stdout.count("/dealias created"), applied.stderr) == (4, "")


def test_the_pod_is_admitted(kubectl, pod):
    assert "created" in kubectl("create", "-f", "-", input=json.dumps(pod)).stdout


def test_the_level_is_enforced(kubectl, pod):
    del pod["spec"]["securityContext"]
    refused = kubectl("create", "-f", "-", input=json.dumps(pod), check=False)
    assert refused.returncode and 'violates PodSecurity "restricted' in refused.stderr
