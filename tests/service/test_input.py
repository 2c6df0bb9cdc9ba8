"""However a program is saved or sent, it gets the same answer; anything else is named."""

import bz2
import codecs
import gzip
import json
import lzma
import pickle

from harness import Reply, ServiceTest, post_head, run
from inputs import EXAMPLE, chain

TEXT = EXAMPLE.decode().replace("model.py", "модель-🔥.py")
PLAIN = TEXT.encode()
SAME_BYTES = {
    **{name: TEXT.encode(name) for name in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")},
    "utf-8 with a mark": codecs.BOM_UTF8 + PLAIN,
    "utf-16 with a mark": TEXT.encode("utf-16"),
    "utf-16-be with a mark": ("\ufeff" + TEXT).encode("utf-16-be"),
    "utf-32 with a mark": TEXT.encode("utf-32"),
    "gzip": gzip.compress(PLAIN),
    "gzip in two members": gzip.compress(PLAIN[:-100]) + gzip.compress(PLAIN[-100:]),
    "gzip of utf-16": gzip.compress(TEXT.encode("utf-16")),
}
NOT_A_PROGRAM = [
    (b"", "invalid_json", "empty"),
    (gzip.compress(PLAIN)[:-20], "invalid_encoding", "ends too early"),
    (gzip.compress(PLAIN)[:-8] + bytes(8), "invalid_encoding", "damaged"),
    (TEXT.encode("utf-16")[:-1], "invalid_encoding", "UTF-16"),
    ('{"\ud800": 1}'.encode("utf-16", "surrogatepass"), "invalid_encoding", "byte 6"),
    (gzip.compress(gzip.compress(PLAIN)), "unsupported_format", "twice"),
    (pickle.dumps({"weight": [1.0]}), "unsupported_format", "pickle"),
    (lzma.compress(b"{}"), "unsupported_format", "xz"),
    (bz2.compress(b"{}"), "unsupported_format", "bzip2"),
    (b"version https://git-lfs.github.com/spec/v1\n", "unsupported_format", "git lfs pull"),
    (b"--boundary\r\nContent-Disposition: form-data", "unsupported_format", "--data-binary"),
]


class Input(ServiceTest):
    def setUp(self):
        super().setUp()
        self.daemon = self.serve()
        self.expected = self.assert_ok(self.daemon.compile(PLAIN, "output=program"))

    def compile(self, body, headers=None):
        return self.assert_ok(self.daemon.compile(body, "output=program", headers))

    def test_encodings_in_the_daemon_and_on_the_command_line(self):
        self.assertIn("модель-🔥.py".encode(), self.expected.body)
        for name, body in SAME_BYTES.items():
            with self.subTest(name):
                self.assertEqual(self.compile(body).body, self.expected.body)
                self.assertEqual(run("compile", "-", input=body).stdout, self.expected.body)

    def test_key_order_indentation_and_line_ends(self):
        saved = json.dumps(json.loads(TEXT), indent="\t", sort_keys=True).replace("\n", "\r\n")
        self.assertEqual(
            self.compile(f"\r\n{saved}\r\n".encode("utf-16-le")).json(), self.expected.json()
        )

    def test_any_content_type(self):
        for kind in ("application/x-www-form-urlencoded", "multipart/form-data", "text/plain"):
            self.assertEqual(self.compile(PLAIN, {"Content-Type": kind}).body, self.expected.body)

    def test_chunked_upload(self):
        for body, size in [(PLAIN, 7), (chain(500), 100_000)]:
            chunks = (body[start : start + size] for start in range(0, len(body), size))
            self.assertTrue(self.compile(chunks).body == self.compile(body).body)

    def test_client_that_waits_for_continue(self):
        head = post_head(len(PLAIN), "Expect: 100-continue", query="?output=program")
        connection = self.send(self.daemon, head)
        self.assertEqual(connection.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
        connection.sendall(PLAIN)
        self.assertEqual(Reply.read(connection).body, self.expected.body)

    def test_content_encoding(self):
        reply = self.compile(gzip.compress(PLAIN), {"Content-Encoding": "gzip"})
        self.assertEqual(reply.body, self.expected.body)
        reply = self.daemon.compile(PLAIN, "", {"Content-Encoding": "br"})
        self.assert_problem(reply, 415, "unsupported_encoding", "gzip")

    def test_answer_in_gzip_only_if_accepted(self):
        plain = self.compile(chain(500)).body
        for accepted in ("gzip", "br, GZIP;q=0.5", "gzip, br;q=0"):
            reply = self.compile(chain(500), {"Accept-Encoding": accepted})
            self.assertEqual(reply.headers["Content-Encoding"], "gzip")
            self.assertTrue(gzip.decompress(reply.body) == plain)
        for accepted in ("br", "gzip;q=0", "gzip; q=0.0, br"):
            reply = self.compile(PLAIN, {"Accept-Encoding": accepted})
            self.assertEqual(
                (reply.headers["Content-Encoding"], reply.body), (None, self.expected.body)
            )

    def test_other_things_are_named(self):
        for body, code, words in NOT_A_PROGRAM:
            with self.subTest(words):
                self.assert_problem(self.daemon.compile(body), 400, code, words)
                result = run("compile", "-", input=body)
                self.assertEqual((result.returncode, result.stdout), (1, b""))
                self.assertIn(words, result.stderr.decode())
