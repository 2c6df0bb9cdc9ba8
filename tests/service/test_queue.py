"""Workers, the queue, deadlines, and clients that leave."""

import socket

from harness import Reply, ServiceTest
from inputs import EXAMPLE, NO_BODY_LIMIT, SLOW, chain

LEFT = 'requests_total{route="/v1/compile",status="499",target="opaque"}'


class Queue(ServiceTest):
    def serve_busy(self, *flags):
        self.daemon = self.serve("--workers=1", NO_BODY_LIMIT, *flags)
        self.blocker = self.start_compile(self.daemon, SLOW)
        self.daemon.wait_for_gauges(busy_workers=1)

    def enqueue(self):
        connection = self.start_compile(self.daemon, EXAMPLE)
        self.daemon.wait_for_gauges(queue_depth=1)
        return connection

    def test_full_queue(self):
        self.serve_busy("--queue=1")
        waiting = self.enqueue()
        self.assert_problem(self.daemon.compile(EXAMPLE), 429, "queue_full", "--queue")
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
        self.assert_problem(self.daemon.compile(EXAMPLE), 503, "queue_timeout", "--queue-timeout")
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
        self.assert_ok(self.daemon.compile(EXAMPLE))
