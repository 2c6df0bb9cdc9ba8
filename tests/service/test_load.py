"""Many clients at once."""

import collections
import gzip
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

from harness import Reply, ServiceTest, post_head, wait_for
from inputs import ARCHIVE, EXAMPLE, REFUSED, TIED, chain

CLIENTS = 200
REQUESTS_EACH = 5
BODIES = [EXAMPLE, gzip.compress(EXAMPLE), ARCHIVE, chain(400), REFUSED, TIED, EXAMPLE[:999], b""]


class Load(ServiceTest):
    def client(self, daemon, expected, seed):
        choices = random.Random(seed)
        outcomes = []
        for _ in range(REQUESTS_EACH):
            body = choices.choice(BODIES)
            if choices.random() < 0.25:
                with daemon.connect() as connection:
                    sent = choices.choice([len(body) // 2, len(body)])
                    connection.sendall(post_head(len(body)) + body[:sent])
                outcomes.append("left")
                continue
            reply = daemon.compile(body)
            if reply.status == 429:
                self.assert_problem(reply, 429, "queue_full")
            else:
                self.assertTrue(reply.body == expected[body], reply.body[:300])
            outcomes.append(reply.status)
        return outcomes

    def test_mixed_clients_and_memory_returns_to_its_level(self):
        # AddressSanitizer would otherwise hold on to freed memory.
        sanitizer = "quarantine_size_mb=0:allocator_release_to_os_interval_ms=0"
        daemon = self.serve("--workers=2", "--queue=64", ASAN_OPTIONS=sanitizer)
        expected = {body: daemon.compile(body).body for body in BODIES}

        def descriptors():
            return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))

        def resident():
            return daemon.metrics()["resident_memory_bytes"]

        descriptors_before, level = descriptors(), resident()
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = pool.map(lambda seed: self.client(daemon, expected, seed), range(CLIENTS))
            outcomes = collections.Counter(outcome for client in clients for outcome in client)
        self.assertEqual(set(outcomes) - {429}, {200, 400, 422, "left"})
        daemon.wait_for_gauges(connections=1, request_memory_bytes=0, queue_depth=0, busy_workers=0)
        wait_for(lambda: descriptors() <= descriptors_before, "every socket is closed")
        # ThreadSanitizer never gives back its shadow memory, which would be what we measure.
        if "TSAN_OPTIONS" not in os.environ:
            wait_for(lambda: resident() < 1.25 * level + (4 << 20), f"memory is back near {level}")

    def test_exactly_128_or_256_connections_ready_at_once(self):
        daemon = self.serve()
        for count in (128, 256):
            connections = [self.send(daemon, b"") for _ in range(count)]
            daemon.wait_for_gauges(connections=count + 1)
            daemon.process.send_signal(signal.SIGSTOP)
            try:
                for connection in connections:
                    connection.sendall(post_head(2) + b"{}")
            finally:
                daemon.process.send_signal(signal.SIGCONT)
            for connection in connections:
                self.assertEqual(Reply.read(connection).status, 400)
                connection.close()
