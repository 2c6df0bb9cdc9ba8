"""Draining, logs, metrics and access."""

import json
import os
import signal
import socket
import ssl
import subprocess

from harness import ENVIRONMENT, Daemon, Reply, ServiceTest, post_head, run, wait_for
from inputs import EXAMPLE, NO_BODY_LIMIT, REFUSED, SLOW, chain


def refuses_connections(daemon):
    try:
        daemon.connect().close()
    except ConnectionError:
        return True
    return False


class Draining(ServiceTest):
    def test_keeps_serving_while_unready(self):
        daemon = self.serve("--drain-delay=600")
        daemon.process.terminate()
        daemon.wait_for_gauges(ready=0)
        self.assert_problem(daemon.get("/readyz"), 503, "draining")
        self.assertEqual(self.assert_ok(daemon.compile(EXAMPLE)).headers["Connection"], "close")
        self.assertEqual(run("health", "--listen", daemon.address).returncode, 0)
        self.assertEqual(run("health", "--listen", daemon.address, "--ready").returncode, 1)
        daemon.process.terminate()
        daemon.expect_exit(128 + signal.SIGTERM)

    def test_finishes_what_it_accepted(self):
        daemon = self.serve("--workers=1", "--drain-delay=0.1", NO_BODY_LIMIT)
        running = self.start_compile(daemon, SLOW)
        daemon.wait_for_gauges(busy_workers=1)
        large = EXAMPLE + b" " * (9 << 20)  # too large for the express worker
        queued = self.start_compile(daemon, large)
        uploading = self.send(daemon, post_head(len(EXAMPLE)) + EXAMPLE[:1])
        idle = self.send(daemon, b"")
        daemon.wait_for_gauges(queue_depth=1, request_memory_bytes=len(SLOW) + len(large) + 1)
        daemon.process.terminate()
        wait_for(lambda: refuses_connections(daemon), "the port is closed")
        self.assertEqual(idle.recv(1), b"")
        uploading.sendall(EXAMPLE[1:])
        running.close()
        for connection in (queued, uploading):
            self.assert_ok(Reply.read(connection))
        daemon.expect_exit(0)

    def test_late_request_on_an_open_connection_is_sent_elsewhere(self):
        daemon = self.serve()
        request = post_head(len(EXAMPLE)) + EXAMPLE
        late = self.send(daemon, request[:10])
        daemon.wait_for_gauges(connections=2)
        daemon.process.terminate()
        wait_for(lambda: refuses_connections(daemon), "the port is closed")
        late.sendall(request[10:])
        self.assert_problem(Reply.read(late), 503, "draining")
        late.close()
        daemon.expect_exit(0)

    def test_interrupt_skips_the_delay(self):
        daemon = self.serve("--drain-delay=600")
        daemon.process.send_signal(signal.SIGINT)
        daemon.expect_exit(0)


class Observation(ServiceTest):
    def test_one_json_line_a_request(self):
        daemon = self.serve("--log-format=json")
        good = daemon.compile(EXAMPLE, "target=vulkan", {"X-Request-Id": "build-7"})
        bad = daemon.compile(REFUSED, "", {"X-Request-Id": 'a" b'})
        wait_for(lambda: daemon.log().count("\n") == 2, "both are logged")
        daemon.stop()
        first, second, last = map(json.loads, daemon.log().splitlines())
        self.assertEqual(good.headers["X-Request-Id"], "build-7")
        expected = {"id": "build-7", "method": "POST", "path": "/v1/compile", "status": 200}
        expected |= {"target": "vulkan", "bytes_in": len(EXAMPLE), "bytes_out": len(good.body)}
        self.assertLessEqual(expected.items(), first.items())
        self.assertRegex(second["id"], "^[0-9a-f]{16}$")
        self.assertEqual(second["id"], bad.headers["X-Request-Id"])
        self.assertEqual((second["code"], last["message"]), ("constant_written", "draining"))

    def test_clients_text_stays_text(self):
        for form, path in [("text", 'path="/a'), ("json", '"path":"/a')]:
            daemon = self.serve("--log-format", form)
            daemon.get("/a%0A%0D%1B%22%5C%FF%C2%9B%20status=200")
            wait_for(daemon.log, "the request is logged")
            self.assertEqual(daemon.log().count("\n"), 1)
            self.assertIn(path + '  ?\\"\\\\??? status=200"', daemon.log())
            self.assertIn(
                'requests_total{route="other",status="404",target="none"}', daemon.metrics()
            )

    def test_log_that_nobody_reads_costs_only_lines(self):
        os.mkfifo(pipe := self.folder / "pipe")
        with open(pipe, "r+b", buffering=0) as unread:
            daemon = Daemon(self.folder, environment={}, stderr=unread)
            self.addCleanup(daemon.stop)
            connection = self.send(daemon, b"")
            for _ in range(4000):
                connection.sendall(b"GET /%b HTTP/1.1\r\nHost: x\r\n\r\n" % (b"x" * 120))
                self.assertEqual(Reply.read(connection).status, 404)
            self.assertGreater(daemon.metrics()["dropped_log_lines_total"], 0)
            daemon.stop()

    def test_no_log(self):
        daemon = self.serve("--log-format=none")
        daemon.get("/healthz")
        daemon.stop()
        self.assertNotIn("healthz", daemon.log())

    def test_metrics(self):
        daemon = self.serve()
        bodies = [EXAMPLE, EXAMPLE, REFUSED]
        sent = sum(len(daemon.compile(body, "target=functional").body) for body in bodies)
        metrics = daemon.metrics()
        expected = {
            'requests_total{route="/v1/compile",status="200",target="functional"}': 2,
            'requests_total{route="/v1/compile",status="422",target="functional"}': 1,
            "received_bytes_total": sum(map(len, bodies)),
            "sent_bytes_total": sent,
            "queue_duration_seconds_count": 3,
            'request_duration_seconds_bucket{le="+Inf"}': 3,
            'stage_duration_seconds_bucket{stage="dce",le="30"}': 2,
        }
        self.assertEqual({name: metrics.get(name) for name in expected}, expected)

    def test_default_workers_follow_the_allowed_cpus(self):
        allowed = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, allowed)
        os.sched_setaffinity(0, [min(allowed)])
        self.assertEqual(self.serve().metrics()["workers"], 1)


class Access(ServiceTest):
    def assert_no_start(self, words, *flags):
        result = run("serve", "--listen=127.0.0.1:0", *flags)
        self.assertEqual(result.returncode, 2)
        self.assertIn(words, result.stderr.decode())

    def test_token(self):
        daemon = self.serve("--token-file", self.write("token", b"\xef\xbb\xbfsesame\r\n"))
        for wrong in (
            "",
            "sesame",
            "Bearer ",
            "Bearer sesam",
            "Bearer sesamesesame",
            "Basic sesame",
        ):
            reply = daemon.compile(chain(3000), "", {"Authorization": wrong} if wrong else {})
            self.assert_problem(reply, 401, "unauthorized")
            self.assertIn("Bearer", reply.headers["WWW-Authenticate"])
        self.assert_ok(daemon.compile(EXAMPLE, "", {"Authorization": "bearer sesame"}))
        for route in ("/metrics", "/v1/targets"):
            self.assert_problem(daemon.get(route), 401, "unauthorized")
            self.assert_ok(daemon.get(route, {"Authorization": "Bearer sesame"}))
        for route in ("/healthz", "/readyz", "/", "/openapi.yaml"):
            self.assert_ok(daemon.get(route))
        self.assertNotIn("sesam", daemon.log())

    def test_token_file_without_a_token_does_not_open_the_door(self):
        self.assert_no_start("must hold the token", "--token-file", self.write("token", b"\n"))
        self.assert_no_start("No such file", "--token-file", self.folder / "missing")

    def test_tls(self):
        certificate, key = self.folder / "certificate.pem", self.folder / "key.pem"
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        subprocess.run(
            ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1",
             "-out", certificate, "-keyout", key], check=True, capture_output=True,
        )  # fmt: skip
        self.assert_no_start("go together", "--tls-cert", certificate)
        self.assert_no_start("PEM pair", "--tls-cert", certificate, "--tls-key", certificate)
        daemon = self.serve("--tls-cert", certificate, "--tls-key", key, "--max-body=8M")
        self.assertTrue(daemon.url.startswith("https://"))
        with self.assertRaises(OSError):
            daemon.get("/healthz")
        daemon.tls = ssl.create_default_context(cafile=certificate)
        self.assertTrue(daemon.compile(chain(1000)).body == self.serve().compile(chain(1000)).body)
        self.assert_problem(daemon.compile(bytes(20 << 20)), 413, "body_too_large")
        self.assertEqual(
            run("health", "--listen", daemon.address, "--tls-cert", certificate).returncode, 0
        )

    def test_unix_socket(self):
        path = self.folder / "socket"
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(path))
        daemon = self.serve(f"--listen=unix:{path}")
        self.assert_no_start("in use", f"--listen=unix:{path}")
        self.assert_ok(daemon.compile(chain(1000)))
        environment = {**ENVIRONMENT, "DEALIAS_LISTEN": daemon.address}
        self.assertEqual(run("health", env=environment).returncode, 0)
        daemon.stop()
        self.assertFalse(path.exists())
        self.assertEqual(run("health", env=environment).returncode, 1)

    def test_address_in_use_is_left_alone(self):
        self.assert_no_start("in use", "--listen", self.serve().address)
        notes = self.write("notes", b"mine")
        self.assert_no_start("in use", f"--listen=unix:{notes}")
        self.assertEqual(notes.read_bytes(), b"mine")
