"""Large archives and results wait on disk, and nothing of them remains."""

import concurrent.futures
import random
import signal
from pathlib import Path

from harness import Reply, ServiceTest, post_head, run, wait_for
from inputs import EXAMPLE, example_with

ZIP = {"Content-Type": "application/zip"}
LARGE = example_with({"data/weights/weight_9": random.Random(1).randbytes(1 << 20) * 20})


class Scratch(ServiceTest):
    def serve(self, *flags, **environment):
        self.scratch = self.folder / "scratch"
        self.scratch.mkdir(exist_ok=True)
        return super().serve("--scratch-dir", self.scratch, *flags, **environment)

    def open_files(self, daemon):
        links = Path(f"/proc/{daemon.process.pid}/fd").iterdir()
        return [link for link in links if link.resolve().parent == self.scratch]

    def assert_nothing_remains(self, daemon):
        daemon.wait_for_gauges(scratch_bytes=0, request_memory_bytes=0)
        wait_for(lambda: not self.open_files(daemon), "the scratch files are closed")
        self.assertEqual(list(self.scratch.iterdir()), [])

    def start_upload(self, daemon):
        connection = self.send(daemon, post_head(len(LARGE)) + LARGE[:-1])
        daemon.wait_for_gauges(scratch_bytes=len(LARGE) - 1)
        return connection

    def test_eight_at_once_give_what_the_command_gives(self):
        daemon = self.serve("--max-total-memory=200M")
        expected = run("compile", "-", input=LARGE).stdout
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            for reply in pool.map(daemon.compile, [LARGE, iter([LARGE])] + [LARGE] * 6):
                self.assertTrue(self.assert_ok(reply).body == expected)
        self.assert_nothing_remains(daemon)

    def test_an_archive_has_a_limit_of_its_own(self):
        daemon = self.serve("--max-body=1M", "--max-archive=21M")
        self.assert_ok(daemon.compile(LARGE, "output=diagnostics", ZIP))
        self.assert_problem(daemon.compile(LARGE), 413, "body_too_large", "application/zip")
        self.assert_problem(daemon.compile(bytes(2 << 20), "", ZIP), 413, "body_too_large", "-body")
        for body in (LARGE * 2, iter([LARGE] * 2)):
            self.assert_problem(daemon.compile(body, "", ZIP), 413, "body_too_large", "-archive")
        self.assert_nothing_remains(daemon)

    def test_default_limit_is_16_gigabytes(self):
        daemon = self.serve()
        for length, status in ((16 << 30, b"100"), ((16 << 30) + 1, b"413")):
            head = post_head(length, "Expect: 100-continue", query="?format=pte")
            with self.send(daemon, head) as connection:
                self.assertEqual(connection.recv(12)[-3:], status)

    def test_limit_of_the_disk_spares_a_request_that_is_alone(self):
        daemon = self.serve("--max-scratch=10M")
        holder = self.start_upload(daemon)
        self.assert_problem(daemon.compile(LARGE), 429, "scratch_busy", "--max-scratch")
        self.assert_ok(daemon.compile(EXAMPLE))
        holder.sendall(LARGE[-1:])
        self.assert_ok(Reply.read(holder))
        self.assert_nothing_remains(daemon)

    def test_clients_that_leave(self):
        daemon = self.serve()
        self.start_upload(daemon).close()
        with self.start_compile(daemon, LARGE) as connection:
            self.assertEqual(connection.recv(12), b"HTTP/1.1 200")
        self.assert_nothing_remains(daemon)

    def test_killed_daemon_leaves_no_file(self):
        daemon = self.serve()
        self.start_upload(daemon)
        self.assertEqual(len(self.open_files(daemon)), 1)
        daemon.process.kill()
        daemon.expect_exit(-signal.SIGKILL)
        self.assertEqual(list(self.scratch.iterdir()), [])

    def test_folder_that_cannot_be_written(self):
        daemon = self.serve()
        self.scratch.rmdir()
        self.assert_problem(daemon.compile(LARGE), 507, "scratch_failed", "--scratch-dir")
        result = run("serve", "--listen=127.0.0.1:0", "--scratch-dir", self.scratch)
        self.assertEqual(result.returncode, 2)

    def test_with_no_folder_archives_stay_in_memory(self):
        daemon = ServiceTest.serve(self, TMPDIR=str(self.folder / "missing"))
        self.assert_ok(daemon.compile(LARGE))
        wait_for(lambda: "--scratch-dir" in daemon.log(), "the daemon warns")
        with self.send(daemon, post_head(1 << 30, query="?format=pte")) as connection:
            self.assertEqual(connection.recv(12), b"HTTP/1.1 413")
