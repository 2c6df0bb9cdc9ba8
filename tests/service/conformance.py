"""The daemon as outside tools judge it. `make test-conformance` installs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import schemathesis
from harness import ServiceTest
from inputs import EXAMPLE, FIXTURES, REFUSED, example_with


class Conformance(ServiceTest):
    def test_generated_requests(self):
        daemon = self.serve("--token-file", self.write("token", b"sesame"))
        # A body that fits the description need not be a program, so acceptance is not checked.
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{daemon.url}/openapi.yaml",
        ]
        command += ["--checks=all", "--exclude-checks=positive_data_acceptance", "--seed=1"]
        command += ["--max-examples=50", "--header=Authorization: Bearer sesame"]
        result = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, check=False
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_answers_to_real_programs(self):
        daemon = self.serve()
        operation = schemathesis.openapi.from_url(f"{daemon.url}/openapi.yaml")["/v1/compile"][
            "POST"
        ]
        bodies = [
            (json.loads(path.read_bytes()), "application/json") for path in FIXTURES.glob("*.json")
        ]
        bodies.append((example_with({"models/second.json": EXAMPLE}), "application/octet-stream"))
        statuses = set()
        for body, kind in bodies:
            for output in ("full", "program", "diagnostics", "text"):
                query = {
                    "output": output,
                    "target": "vulkan",
                    "verify": "true",
                    "print_after": "input,dce",
                }
                case = operation.Case(query=query, body=body, media_type=kind)
                response = case.call()
                case.validate_response(
                    response, excluded_checks=[schemathesis.checks.positive_data_acceptance]
                )
                statuses.add(response.status_code)
        self.assertEqual(statuses, {200, 422})

    def test_metrics(self):
        daemon = self.serve()
        for body in (EXAMPLE, REFUSED, b""):
            daemon.compile(body)
        command = [os.environ["PROMTOOL"], "check", "metrics"]
        result = subprocess.run(
            command, input=daemon.get("/metrics").body, capture_output=True, check=False
        )
        self.assertEqual((result.returncode, result.stdout + result.stderr), (0, b""))
