"""Sizes, memory, connections and slow clients."""

import gzip
import select
import socket
import zipfile

from harness import Reply, ServiceTest, post_head, wait_for
from inputs import EXAMPLE, chain, example_with, pack

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"


class Limits(ServiceTest):
    def test_body_limit_is_exact_however_the_body_comes(self):
        daemon = self.serve("--max-body", str(len(EXAMPLE)))
        for wrap in (bytes, gzip.compress, lambda body: iter([body])):
            self.assert_ok(daemon.compile(wrap(EXAMPLE)))
            reply = daemon.compile(wrap(EXAMPLE + b" "))
            self.assert_problem(reply, 413, "body_too_large", "--max-body")

    def test_large_body_is_refused_before_it_is_sent(self):
        daemon = self.serve()
        for headers in ([], ["Expect: 100-continue"]):
            connection = self.send(daemon, post_head((256 << 20) + 1, *headers))
            self.assertEqual(connection.recv(12), b"HTTP/1.1 413")

    def test_client_that_sends_on_sees_the_refusal_and_no_broken_pipe(self):
        daemon = self.serve("--max-body=1K")
        for body in (bytes(30 << 20), iter([bytes(1 << 20)] * 30)):
            self.assert_problem(daemon.compile(body), 413, "body_too_large")

    def test_archive_is_limited_after_unpacking(self):
        archive = example_with({"extra/zeros": bytes(2 << 20)}, zipfile.ZIP_DEFLATED)
        self.assert_problem(self.serve("--max-body=1M").compile(archive), 413, "body_too_large")

    def test_archive_with_too_many_entries(self):
        archive = pack({f"m/{i}".ljust(50_000): b"" for i in range(520)})
        self.assert_problem(self.serve().compile(archive), 413, "body_too_large", "entries")

    def test_nesting(self):
        reply = self.serve().compile(b'{"new_field": ' + b"[" * 100_000)
        self.assert_problem(reply, 400, "nested_too_deep")

    def test_memory_of_one_request(self):
        daemon = self.serve("--max-request-memory=2M")
        self.assert_problem(
            daemon.compile(chain(10_000)), 413, "memory_limit", "--max-request-memory"
        )
        self.assert_ok(daemon.compile(EXAMPLE))

    def test_memory_of_all_requests_counts_what_has_arrived(self):
        daemon = self.serve("--max-total-memory=4M")
        holder = self.send(daemon, post_head(5 << 20) + b" ")
        daemon.wait_for_gauges(request_memory_bytes=1)
        self.assert_ok(daemon.compile(EXAMPLE))
        holder.sendall(bytes((4 << 20) - 1))
        daemon.wait_for_gauges(request_memory_bytes=4 << 20)
        for body in (EXAMPLE, iter([EXAMPLE])):
            self.assert_problem(daemon.compile(body), 429, "memory_busy", "--max-total-memory")
        holder.close()
        daemon.wait_for_gauges(request_memory_bytes=0)
        self.assert_ok(daemon.compile(chain(3000)))  # over the limit, but alone

    def test_upload_that_ends_with_its_last_bytes_frees_its_place(self):
        daemon = self.serve()
        connection = self.send(daemon, post_head(1000))
        daemon.wait_for_gauges(connections=2)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        connection.sendall(b"{")
        connection.close()
        daemon.wait_for_gauges(connections=1, request_memory_bytes=0)

    def test_large_and_small_bodies_on_one_connection(self):
        daemon = self.serve()
        answer = self.assert_ok(daemon.compile(EXAMPLE)).body
        connection = self.send(daemon, b"")
        for size in (3 << 20, 0, (2 << 20) + 1, 256 << 10, 0):
            body = EXAMPLE.ljust(size)
            connection.sendall(post_head(len(body)) + body[:-1])
            daemon.wait_for_gauges(request_memory_bytes=len(body) - 1)
            connection.sendall(body[-1:])
            self.assertEqual(self.assert_ok(Reply.read(connection)).body, answer)

    def test_connections_past_the_limit_are_told_so(self):
        daemon = self.serve("--max-connections=2")
        holders = [self.send(daemon, HEALTH) for _ in range(2)]
        for holder in holders:
            self.assert_ok(Reply.read(holder))
        self.assert_problem(daemon.compile(EXAMPLE), 429, "too_many_connections")
        self.assert_ok(daemon.get("/healthz"))
        for holder in holders:
            holder.close()
        daemon.wait_for_gauges(connections=1)
        self.assert_ok(daemon.compile(EXAMPLE))

    def test_accepting_resumes_after_a_flood(self):
        daemon = self.serve("--max-connections=1")
        for connection in [self.send(daemon, HEALTH) for _ in range(200)]:
            self.assert_ok(Reply.read(connection))

    def drip_until_readable(self, connection):
        for _ in range(3000):
            if select.select([connection], [], [], 0.02)[0]:
                return
            connection.sendall(b"x")
        self.fail("the daemon waited for ever")

    def test_dripping_body(self):
        connection = self.send(self.serve("--transfer-timeout=0.3"), post_head(1 << 20))
        self.drip_until_readable(connection)
        self.assert_problem(Reply.read(connection), 408, "request_timeout", "--transfer-timeout")

    def test_dripping_headers_and_silence(self):
        daemon = self.serve("--idle-timeout=0.3")
        silent = self.send(daemon, b"")
        with self.assertRaises(ConnectionError):
            dripping = self.send(daemon, b"GET / HTTP/1.1\r\nX-Slow: ")
            self.drip_until_readable(dripping)
            Reply.read(dripping)
        self.assertEqual(silent.recv(1), b"")

    def test_client_that_does_not_read_its_answer(self):
        daemon = self.serve("--transfer-timeout=2")
        archive = example_with({"extra/zeros": bytes(30 << 20)}, zipfile.ZIP_DEFLATED)
        self.assertEqual(self.start_compile(daemon, archive).recv(12), b"HTTP/1.1 200")
        daemon.wait_for_gauges(connections=1, request_memory_bytes=0)
        wait_for(lambda: "download_timeout" in daemon.log(), "the log names the cause")
