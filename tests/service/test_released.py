"""Every route, option, flag, field and metric of release 0.1.0. Add to these; remove none."""

import json
import subprocess
import sys
from pathlib import Path

from harness import ServiceTest, run
from inputs import ARCHIVE, CUSTOM_PROGRAM, CUSTOM_SCHEMA, EXAMPLE, FIXTURES, REFUSED

PASSES = ["functionalize", "forward-writes", "simplify-views", "fold-bitcasts", "cse", "dce"]
PASSES += ["views-to-copies", "elide-view-copies", "remove-scalar-reads", "legalize"]
OPTIONS = {
    "target": ["functional", "opaque", "executorch", "vulkan"],
    "passes": ["", "functionalize", "functionalize,cse,dce,legalize"],
    "skip": PASSES[1:6],
    "output": ["full", "program", "diagnostics", "text"],
    "metadata": ["keep", "strip"],
    "verify": ["true", "false"],
    "print_after": ["input", "all", *PASSES],
}
DAEMON_SETTINGS = {
    "workers": "2",
    "queue": "9",
    "max-body": "1M",
    "max-request-memory": "64M",
    "max-total-memory": "1G",
    "max-connections": "10",
    "timeout": "50",
    "queue-timeout": "50",
    "idle-timeout": "50",
    "transfer-timeout": "50",
    "drain-delay": "0",
    "log-format": "json",
}
METRICS = (
    "requests_total received_bytes_total sent_bytes_total request_duration_seconds_bucket "
    "queue_duration_seconds_bucket stage_duration_seconds_bucket workers busy_workers queue_depth "
    "queue_capacity connections request_memory_bytes request_memory_limit_bytes "
    "resident_memory_bytes ready build_info"
)
PYTHON = """
import inspect, sys, dealias
from dealias.__main__ import main

def parameters(function):
    return set(inspect.signature(function).parameters)

common = {"target", "url", "token", "timeout", "options"}
assert parameters(dealias.compile) >= common | {"exported_program"}
assert parameters(dealias.compile_file) >= common | {"source", "destination", "op_schemas"}
assert parameters(dealias.Result) >= {"program", "diagnostics"}
assert issubclass(dealias.CompileError, dealias.Error)
assert issubclass(dealias.Unavailable, dealias.Error)
error = dealias.CompileError(422, {"code": "x"})
assert {"status", "code", "detail", "node", "source", "problem"} <= vars(error).keys()
sys.exit(main())
"""


class Released(ServiceTest):
    def assert_has(self, document, keys):
        self.assertEqual(set(keys.split()) - set(document), set())

    def test_routes_and_metrics(self):
        daemon = self.serve()
        self.assert_has(
            self.assert_ok(daemon.compile(EXAMPLE)).headers, "Server-Timing X-Request-Id"
        )
        for route in ("/", "/openapi.yaml", "/healthz", "/readyz", "/metrics"):
            self.assert_ok(daemon.get(route))
        self.assert_has([name.partition("{")[0] for name in daemon.metrics()], METRICS)
        listed = daemon.get("/v1/targets").json()
        self.assertEqual(listed["default"], "opaque")
        names = {each["name"] for target in listed["targets"] for each in target["passes"]}
        self.assertLessEqual(set(PASSES), names)

    def test_options_as_query_envelope_and_flag(self):
        daemon = self.serve()
        for name, values in OPTIONS.items():
            for value in values:
                with self.subTest(f"{name}={value}"):
                    expected = self.assert_ok(daemon.compile(EXAMPLE, f"{name}={value}")).body
                    envelope = f'{{"{name}": "{value}", "program": '.encode() + EXAMPLE + b"}"
                    self.assertEqual(daemon.compile(envelope).body, expected)
                    flags = "--output=full", f"--{name.replace('_', '-')}={value}"
                    self.assertEqual(run("compile", "-", *flags, input=EXAMPLE).stdout, expected)

    def test_fields(self):
        daemon = self.serve()
        report = daemon.compile(EXAMPLE, "verify=true&print_after=input,all").json()["diagnostics"]
        self.assert_has(report, "target before after mutated_inputs passes verification")
        self.assert_has(report["before"], "nodes writes views copied_bytes listing")
        self.assert_has(report["after"], "nodes writes views copied_bytes")
        self.assert_has(report["mutated_inputs"][0], "kind name")
        self.assert_has(report["verification"], "verdict")
        fields = "name nodes_before nodes_after copied_bytes_after counters remarks remarks_omitted"
        self.assert_has(report["passes"][0], f"{fields} listing")
        remark = next(remark for each in report["passes"] for remark in each["remarks"])
        self.assert_has(remark, "kind code message node source")
        self.assert_has(daemon.compile(REFUSED).json(), "type title status code detail node source")
        self.assert_has(daemon.compile(b'{"graph_module": 1}').json(), "pointer offset")

    def test_flags_and_variables_of_the_daemon(self):
        token = self.write("token", b"secret\n")
        settings = DAEMON_SETTINGS | {"token-file": str(token)}
        flags = [f"--{name}={value}" for name, value in settings.items()]
        variables = {f"DEALIAS_{k.upper().replace('-', '_')}": v for k, v in settings.items()}
        for daemon in (self.serve(*flags), self.serve(**variables)):
            self.assert_ok(daemon.compile(ARCHIVE, "", {"Authorization": "Bearer secret"}))
            self.assertEqual(daemon.compile(EXAMPLE).status, 401)
            health = run("health", "--listen", daemon.address, "--ready", "--wait", "50")
            self.assertEqual(health.returncode, 0)
        self.assert_has(run("serve", "--help").stdout.decode().split(), "--tls-cert --tls-key")

    def test_flags_of_the_command(self):
        output, report = self.folder / "out.json", self.folder / "report.json"
        flags = ["-o", output, "--diagnostics", report, "--quiet", "--verify", "--timeout=50"]
        flags += ["--op-schema", CUSTOM_SCHEMA, "--op-schemas", self.write("schemas", b"# none\n")]
        result = run("compile", "-", *flags, "--max-request-memory=1G", input=CUSTOM_PROGRAM)
        self.assertEqual((result.returncode, result.stderr), (0, b""))
        self.assert_has(json.loads(output.read_bytes()), "graph_module")
        self.assert_has(json.loads(report.read_bytes()), "passes verification")

    def test_python_names_and_the_flags_of_its_command(self):
        output = self.folder / "out.pt2"
        flags = ["--output", output, "--url", self.serve().url, "--target=vulkan", "--verify"]
        flags += ["--metadata=strip", "--op-schema", CUSTOM_SCHEMA, "--timeout=50", "--fallback=no"]
        package = Path(__file__).resolve().parents[2] / "deploy/python"
        command = [sys.executable, "-B", "-c", PYTHON, FIXTURES / "example.pt2", *flags]
        subprocess.run(command, check=True, cwd=package)
        self.assertEqual(output.read_bytes()[:2], b"PK")
