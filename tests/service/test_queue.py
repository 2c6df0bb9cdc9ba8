"""Workers, the queue, deadlines, and clients that leave."""

import gzip
import socket

from harness import Reply, ServiceTest, post_head
from inputs import EXAMPLE, NO_BODY_LIMIT, SLOW, chain

LEFT = 'requests_total{route="/v1/compile",status="499",target="opaque"}'

# Too large for the express worker, and quick on another.
LARGE = EXAMPLE + b" " * (9 << 20)
# A small upload that takes seconds, and one that takes some tenths of a second and is a program.
SMALL_AND_SLOW = SLOW[: len(SLOW) // 4]
SMALL_AND_LONG = gzip.compress(EXAMPLE) + gzip.compress(b" " * (4 << 20)) * 32


class Queue(ServiceTest):
    def serve_busy(self, *flags):
        self.daemon = self.serve("--workers=1", NO_BODY_LIMIT, *flags)
        self.blocker = self.start_compile(self.daemon, SLOW)
        self.daemon.wait_for_gauges(busy_workers=1)

    def enqueue(self, body=LARGE):
        connection = self.start_compile(self.daemon, body)
        self.daemon.wait_for_gauges(queue_depth=1)
        return connection

    def test_full_queue(self):
        self.serve_busy("--queue=1")
        waiting = self.enqueue()
        self.assert_problem(self.daemon.compile(LARGE), 429, "queue_full", "--queue")
        self.blocker.close()
        self.assert_ok(Reply.read(waiting))

    def test_client_that_left_frees_its_place_and_its_worker(self):
        self.serve_busy("--queue=1")
        self.enqueue().close()
        self.daemon.wait_for_gauges(queue_depth=0, busy_workers=1)
        self.blocker.close()
        self.daemon.wait_for_gauges(busy_workers=0, request_memory_bytes=0)
        self.assertEqual(self.daemon.metrics()[LEFT], 2)

    def test_client_that_closed_only_its_sending_half_is_answered(self):
        self.serve_busy()
        waiting = self.enqueue()
        waiting.shutdown(socket.SHUT_WR)
        self.assertEqual(waiting.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
        self.blocker.close()
        self.assert_ok(Reply.read(waiting))

    def test_time_in_the_queue(self):
        self.serve_busy("--queue-timeout=0.2")
        self.assert_problem(self.daemon.compile(LARGE), 503, "queue_timeout", "--queue-timeout")
        self.assertEqual(self.daemon.metrics()["busy_workers"], 1)

    def test_time_on_a_worker(self):
        daemon = self.serve("--timeout=0.0001", NO_BODY_LIMIT)
        for body in (SLOW, chain(3000)):
            self.assert_problem(daemon.compile(body), 503, "deadline_exceeded", "--timeout")

    def test_health_does_not_wait_for_a_worker(self):
        self.serve_busy()
        self.enqueue()
        for route in ("/healthz", "/readyz", "/v1/targets"):
            self.assert_ok(self.daemon.get(route))
        self.daemon.wait_for_gauges(busy_workers=1, queue_depth=1)

    def test_workers_run_side_by_side(self):
        self.serve_busy("--workers=6")  # more than libuv's own default
        for _ in range(4):
            self.start_compile(self.daemon, SLOW)
        self.daemon.wait_for_gauges(busy_workers=5)
        self.assert_ok(self.daemon.compile(LARGE))

    def test_a_small_graph_passes_long_jobs_and_a_full_queue(self):
        self.serve_busy("--queue=1")
        self.enqueue(SMALL_AND_SLOW)
        self.daemon.wait_for_gauges(express_overruns_total=1)
        self.assert_ok(self.daemon.compile(EXAMPLE))
        self.daemon.wait_for_gauges(
            busy_workers=1, queue_depth=1, express_jobs_total=2, short_job_duration_seconds_count=1
        )

    def test_a_small_upload_that_is_a_long_job_keeps_its_place_and_its_options(self):
        self.serve_busy()
        query = "target=functional"
        first = self.send(
            self.daemon, post_head(len(SMALL_AND_LONG), query=f"?{query}") + SMALL_AND_LONG
        )
        self.daemon.wait_for_gauges(express_overruns_total=1, queue_depth=1)
        self.start_compile(self.daemon, SLOW)
        self.daemon.wait_for_gauges(queue_depth=2)
        self.blocker.close()
        self.assertEqual(Reply.read(first).body, self.daemon.compile(EXAMPLE, query).body)
        self.daemon.wait_for_gauges(long_job_duration_seconds_count=2, busy_workers=1)

    def test_the_limits_of_the_queue_hold_for_such_an_upload(self):
        for flag, status, code in [
            ("--queue=0", 429, "queue_full"),
            ("--queue-timeout=0.001", 503, "queue_timeout"),
        ]:
            self.serve_busy(flag)
            self.assert_problem(self.daemon.compile(SMALL_AND_SLOW), status, code)
            self.blocker.close()
