"""`dealias compile`, and how flags are read."""

import functools
import json
import os
import pty
import re
import resource
import signal
import subprocess
import time

from harness import BINARY, ENVIRONMENT, PATIENCE, ServiceTest, run, wait_for
from inputs import ARCHIVE, CUSTOM_PROGRAM, CUSTOM_SCHEMA, EXAMPLE, REFUSED, SLOW, example_with


class CommandLine(ServiceTest):
    def setUp(self):
        super().setUp()
        self.input = self.write("in.json", EXAMPLE)
        self.output = self.folder / "out.json"

    def compile(self, *flags, status=0, **options):
        result = run("compile", *flags, **options)
        self.assertEqual(result.returncode, status, result.stderr.decode())
        return result

    def test_writes_what_the_daemon_answers(self):
        report = self.folder / "report.json"
        flags = ["--target", "vulkan", "--metadata=strip", "--skip", "cse", "--diagnostics", report]
        self.assertEqual(self.compile(self.input, "-o", self.output, *flags).stdout, b"")
        answer = self.serve().compile(EXAMPLE, "target=vulkan&metadata=strip&skip=cse").json()
        self.assertEqual(json.loads(self.output.read_bytes()), answer["program"])
        self.assertEqual(json.loads(report.read_bytes()), answer["diagnostics"])

    def test_verify_needs_no_value(self):
        for flags, verified in [
            ([], True),
            (["--verify"], True),
            (["--verify", "true"], True),
            (["--verify=false"], False),
        ]:
            result = self.compile(*flags, self.input, "--output", "diagnostics")
            self.assertEqual("verification" in json.loads(result.stdout), verified)
            self.assertEqual(b"verification: " in result.stderr, verified)

    def test_table_of_passes(self):
        result = self.compile(self.input, "--output", "diagnostics")
        for report in json.loads(result.stdout)["passes"]:
            row = rf"(?m)^{report['name']} +{report['nodes_before']} +{report['nodes_after']}\b"
            self.assertRegex(result.stderr.decode(), row)
        self.assertEqual(self.compile(self.input, "--quiet").stderr, b"")

    def test_print_after(self):
        listings = self.compile(self.input, "--quiet", "--print-after", "input,dce").stderr.decode()
        before, after = re.fullmatch(r"(?s)# input\n(.*)# after dce\n(.*)", listings).groups()
        self.assertIn(" copy_(", before)
        self.assertNotIn(" copy_(", after)

    def test_refusal_reads_like_a_compilers(self):
        report = self.write("report.json", b"{}")
        self.write("out.json", b"old")
        result = self.compile(
            "-", "-o", self.output, "--diagnostics", report, input=REFUSED, status=1
        )
        self.assertRegex(
            result.stderr.decode(), r"^model\.py:\d+: error: .* \[constant_written\]\n"
        )
        self.assertEqual(json.loads(report.read_bytes())["code"], "constant_written")
        self.assertEqual(self.output.read_bytes(), b"old")

    def test_warning_is_printed_even_when_quiet(self):
        program = json.loads(EXAMPLE)
        calls = program["graph_module"]["module_call_graph"]
        unused = {"outputs": [{"as_tensor": {"name": "log_softmax"}}]}
        calls.append({"fqn": "entropy", "signature": calls[0]["signature"] | unused})
        result = self.compile("-", "--quiet", input=json.dumps(program).encode())
        self.assertRegex(result.stderr, rb"^<stdin>: warning: .* \[module_signature_dropped\]\n$")

    def test_input_cannot_drive_the_terminal(self):
        hostile = REFUSED.replace(b"model.py", rb"\u001b[2J\u009b.py")
        self.assertRegex(self.compile("-", input=hostile, status=1).stderr, rb"^\?\[2J\?\?\.py:")

    def test_input_cannot_forge_a_line(self):
        hostile = EXAMPLE.replace(b"aten.mul_", rb"x\nmodel.py:1: error: forged\u2028")
        path = self.write("two\nlines.json", hostile)
        lines = self.compile(path, status=1).stderr.decode().splitlines()
        self.assertEqual([line for line in lines if line.startswith(("model.py:1:", "lines"))], [])

    def test_diagnostics_escape_what_a_terminal_obeys(self):
        hostile = EXAMPLE.replace(b"model.py", rb"\u009b\u007f\u00a0.py")
        report = self.compile("-", "--output=diagnostics", input=hostile).stdout
        self.assertIn(rb"\u009b\u007f" + "\u00a0.py".encode(), report)

    def test_diagnostics_never_replace_the_output_or_the_input(self):
        (self.folder / "link").symlink_to(".")
        for old in (None, b"old"):
            if old:
                self.output.write_bytes(old)
            for spelling in ("./out.json", "link/out.json", self.output, "link/in.json"):
                flags = "-o", "out.json", "--diagnostics", spelling
                self.compile("in.json", *flags, cwd=self.folder, status=2)
                self.assertEqual(self.output.read_bytes() if self.output.exists() else None, old)
        with self.input.open("rb") as stream:
            self.compile("-", "--diagnostics", self.input, stdin=stream, status=2)
        self.assertEqual(self.input.read_bytes(), EXAMPLE)

    def test_schemas_from_flags_and_files(self):
        self.compile("-", input=CUSTOM_PROGRAM, status=1)
        lines = self.write("lines", f"# ours\r\n\r\n{CUSTOM_SCHEMA}\r\n".encode("utf-16"))
        array = self.write("array", json.dumps([CUSTOM_SCHEMA], indent=1).encode())
        for flags in (
            ["--op-schema", CUSTOM_SCHEMA],
            ["--op-schemas", lines],
            ["--op-schemas", array],
        ):
            self.assertIn(
                b"auto_functionalized", self.compile("-", *flags, input=CUSTOM_PROGRAM).stdout
            )

    def test_limits(self):
        result = self.compile(self.input, "--max-request-memory", "40K", status=1)
        self.assertIn(b"[memory_limit]", result.stderr)
        result = self.compile(self.write("slow.gz", SLOW), "--timeout", "0.05", status=1)
        self.assertIn(b"[deadline_exceeded]", result.stderr)

    def test_wrong_usage_and_io(self):
        for arguments, words in [
            ([], "dealias serve"),
            (["frobnicate"], "no command"),
            (["compile"], "Name an input"),
            (["compile", self.input, self.input], "too many"),
            (["compile", self.input, "--target"], "needs a value"),
            (["compile", self.input, "--target", "x"], "opaque"),
            (["compile", self.input, "--workers", "1"], "no flag --workers"),
            (["compile", self.folder / "missing"], "No such file"),
            (["compile", self.folder], "Is a directory"),
            (["compile", self.input, "-o", self.folder / "missing/out"], "No such file"),
            (["compile", self.input, "-o", "/dev/full"], "No space"),
            (["compile", self.input, "--diagnostics", self.input], "of its own"),
            (["compile", self.input, "--output=text", "-o", self.input], "would replace"),
            (["serve", "--workers", "0"], "from 1 to 1024"),
            (["serve", "--workers", "1.5"], "whole number"),
            (["serve", "--max-body", "1X"], "size in bytes"),
            (["serve", "--timeout", "nan"], "seconds"),
            (["serve", "--log-format", "xml"], "text|json|none"),
            (["serve", "--listen", "8080"], "HOST:PORT"),
            (["serve", "--listen", "127.0.0.1:70000"], "HOST:PORT"),
        ]:
            with self.subTest(words):
                result = run(*arguments)
                self.assertEqual(result.returncode, 2)
                self.assertIn(words, result.stderr.decode())
        self.assertEqual(self.input.read_bytes(), EXAMPLE)

    def test_help(self):
        self.assertRegex(
            run("serve", "--help").stdout, rb"--max-body BYTES.*256M.*DEALIAS_MAX_BODY"
        )
        self.assertIn(b"--print-after", run("compile", "-h").stdout)

    def test_flag_wins_over_environment(self):
        metrics = self.serve("--queue=7", DEALIAS_QUEUE="bad", DEALIAS_WORKERS="3").metrics()
        self.assertEqual((metrics["queue_capacity"], metrics["workers"]), (7, 3))
        result = run("serve", env={**ENVIRONMENT, "DEALIAS_QUEUE": "bad"})
        self.assertIn(b"DEALIAS_QUEUE takes", result.stderr)

    def test_output_keeps_its_mode_and_links(self):
        self.write("out.json", b"old").chmod(0o640)
        link = self.folder / "link"
        link.symlink_to(self.output)
        self.compile(self.input, "-o", link)
        self.assertTrue(link.is_symlink())
        self.assertEqual(self.output.stat().st_mode & 0o777, 0o640)
        self.assertEqual(self.output.read_bytes(), self.compile(self.input).stdout)

    def test_failed_write_leaves_the_old_output(self):
        self.write("out.json", b"old")
        limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000, 1000))
        self.compile(self.input, "-o", self.output, status=2, preexec_fn=limit)
        self.assertEqual(self.output.read_bytes(), b"old")
        self.assertEqual(list(self.folder.glob(".*")), [])

    def test_signal_leaves_no_partial_file(self):
        archive = self.write("in.pt2", example_with({"data/weights/weight_9": bytes(100 << 20)}))
        with subprocess.Popen(
            [BINARY, "compile", archive, "--quiet", "-o", self.output]
        ) as process:
            wait_for(lambda: any(self.folder.glob(".*")) or self.output.exists(), "it writes")
            process.terminate()
        self.assertEqual(list(self.folder.glob(".*")), [])
        if self.output.exists():  # it was faster than the signal
            self.assertGreater(self.output.stat().st_size, 100 << 20)
        else:
            self.assertEqual(process.returncode, -signal.SIGTERM)

    def open_terminal(self):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        return screen, terminal

    def copy_slowly(self, stderr):
        archive = self.write("in.pt2", example_with({"data/weights/weight_9": bytes(4 << 20)}))
        with subprocess.Popen(
            [BINARY, "compile", archive], stdout=subprocess.PIPE, stderr=stderr
        ) as process:
            process.stdout.read(1)
            time.sleep(0.15)  # the slow disk that makes progress worth showing
            return process.communicate(timeout=PATIENCE)[1]

    def test_progress_only_on_a_terminal(self):
        screen, terminal = self.open_terminal()
        self.copy_slowly(terminal)
        self.assertRegex(os.read(screen, 4096), rb"\rcopying weights: \d+ of 4 MB")
        self.assertNotIn(b"copying", self.copy_slowly(subprocess.PIPE))

    def test_archive_is_not_written_to_a_terminal(self):
        streams = {"stdout": self.open_terminal()[1], "stderr": subprocess.PIPE}
        result = self.compile("-", input=ARCHIVE, status=2, capture_output=False, **streams)
        self.assertIn(b"-o", result.stderr)
