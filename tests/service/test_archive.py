""".pt2 archives, through the daemon and from file to file."""

import gzip
import io
import json
import random
import struct
import subprocess
import sys
import urllib.parse
import zipfile

from harness import BINARY, ServiceTest, run
from inputs import (
    ARCHIVE,
    CUSTOM_PROGRAM,
    CUSTOM_SCHEMA,
    EXAMPLE,
    REFUSED,
    TIED,
    example_with,
    pack,
    unpack,
)

MODEL = "example/models/model.json"
REPORT = "example/extra/dealias.json"


class Archives(ServiceTest):
    def setUp(self):
        super().setUp()
        self.daemon = self.serve()

    def compile(self, archive, query=""):
        return self.assert_ok(self.daemon.compile(archive, query)).body

    def assert_stored_and_aligned(self, archive):
        with zipfile.ZipFile(io.BytesIO(archive)) as result:
            for entry in result.infolist():
                lengths = struct.unpack_from("<HH", archive, entry.header_offset + 26)
                self.assertEqual((entry.header_offset + 30 + sum(lengths)) % 64, 0, entry.filename)
                self.assertEqual(entry.compress_type, zipfile.ZIP_STORED)

    def test_only_the_program_changes(self):
        reply = self.assert_ok(self.daemon.compile(ARCHIVE))
        self.assertEqual(reply.headers["Content-Type"], "application/zip")
        self.assert_stored_and_aligned(reply.body)
        before, after = unpack(ARCHIVE), unpack(reply.body)
        answer = {"program": after.pop(MODEL), "diagnostics": after.pop(REPORT)}
        expected = self.daemon.compile(before.pop(MODEL)).json()
        self.assertEqual({key: json.loads(text) for key, text in answer.items()}, expected)
        self.assertEqual(list(after.items()), list(before.items()))

    def test_every_way_gives_the_same_bytes(self):
        expected = self.compile(ARCHIVE)
        path = self.write("модель.pt2", ARCHIVE)
        self.assertEqual(run("compile", path, "-o", path).returncode, 0)
        self.assertEqual(path.read_bytes(), expected)
        rezipped = pack(
            {"example/": b"", "example/models/": b""} | unpack(ARCHIVE), zipfile.ZIP_DEFLATED
        )
        for body in (ARCHIVE, gzip.compress(ARCHIVE), rezipped):
            self.assertEqual(run("compile", "-", input=body).stdout, expected)
            self.assertEqual(self.compile(body), expected)

    def test_weights_and_odd_names_are_kept(self):
        added = {"data/weights/weight_9": random.Random(1).randbytes(700_001), "extra/pusté ü": b""}
        result = self.compile(example_with(added))
        self.assert_stored_and_aligned(result)
        for name, content in added.items():
            self.assertTrue(unpack(result)[f"example/{name}"] == content)

    def test_compiling_again_replaces_the_diagnostics(self):
        result = self.compile(self.compile(ARCHIVE, "target=functional"))
        with zipfile.ZipFile(io.BytesIO(result)) as archive:
            self.assertEqual(archive.namelist().count(REPORT), 1)
            self.assertEqual(json.loads(archive.read(REPORT))["target"], "opaque")

    def test_diagnostics_or_listing_instead_of_an_archive(self):
        for query in ("output=diagnostics", "output=text"):
            self.assertEqual(
                self.compile(ARCHIVE, query), self.compile(unpack(ARCHIVE)[MODEL], query)
            )

    def test_several_programs(self):
        archive = example_with({'models/de"code.json': EXAMPLE})
        after = unpack(self.compile(archive))
        self.assertEqual(
            after['example/models/de"code.json'], self.compile(EXAMPLE, "output=program")
        )
        self.assertEqual(after[MODEL], unpack(self.compile(ARCHIVE))[MODEL])
        self.assertEqual(list(json.loads(after[REPORT])["programs"]), ["model", 'de"code'])
        self.assertEqual(self.compile(archive, "output=diagnostics"), after[REPORT])
        self.assertEqual(self.compile(archive, "output=text").count(b"# program "), 2)
        self.assertIn(b'# program de"code', run("compile", "-", input=archive).stderr)

    def test_one_refused_program_refuses_the_archive(self):
        reply = self.daemon.compile(example_with({"models/second.json": REFUSED}))
        self.assert_problem(reply, 422, "constant_written", "models/second.json")

    def test_write_to_shared_storage(self):
        entries = unpack(TIED)
        weights = "tied_buffers/data/weights/model_weights_config.json"
        constants = "tied_buffers/data/constants/model_constants_config.json"
        swapped = entries | {weights: entries[constants], constants: entries[weights]}
        for archive in (TIED, pack(swapped)):
            self.assert_problem(self.daemon.compile(archive), 422, "shared_state_written", "whole")
        self.assertEqual(run("compile", "-", input=TIED).returncode, 1)
        apart = entries[weights].replace(b"weight_0", b"weight_1", 1)
        empty = entries[weights].replace(b'"sizes": [{"as_int": 2}]', b'"sizes": [{"as_int": 0}]')
        for config in (apart, empty):
            self.compile(pack(entries | {weights: config}))

    def test_archive_of_pytorch_2_8_hides_its_ties(self):
        entries = {name: content for name, content in unpack(TIED).items() if "/data/" not in name}
        old = pack(entries | {"tied_buffers/data/weights/model.pt": b"a pickle"})
        self.assert_problem(self.daemon.compile(old), 422, "shared_state_written", "2.9 or later")

    def test_bare_json_shows_a_tie_only_by_a_view(self):
        program = json.loads(unpack(TIED)["tied_buffers/models/model.json"])
        types = program["graph_module"]["graph"]["tensor_values"]
        part = next(types[name] for name in types if name.startswith("b_") and "whole" not in name)

        def send(offset, **envelope):
            part["storage_offset"] = {"as_int": offset}
            body = {"program": program, **envelope} if envelope else program
            return self.daemon.compile(json.dumps(body).encode(), "verify=false")

        self.assert_problem(send(1), 422, "shared_state_written", "show a view")
        self.assert_problem(send(0, shared_state=None), 422, "shared_state_written", "pickle")
        self.assert_ok(send(1, shared_state=[]))
        self.assert_ok(send(0))
        self.assert_ok(send(1000))
        self.assert_ok(send(1000, shared_state=None))

    def test_schemas_of_custom_operators(self):
        program = {"models/model.json": CUSTOM_PROGRAM}
        self.assert_problem(self.daemon.compile(example_with(program)), 422, "unknown_operator")
        inside = example_with(
            program | {"extra/op_schemas.json": json.dumps([CUSTOM_SCHEMA]).encode()}
        )
        query = urllib.parse.urlencode({"op_schema": CUSTOM_SCHEMA})
        for result in (self.compile(inside), self.compile(example_with(program), query)):
            self.assertIn(b"auto_functionalized", unpack(result)[MODEL])

    def test_other_zip_files_are_named(self):
        for names, status, code, words in [
            (
                ["serialized_exported_program.json", "version"],
                422,
                "unsupported_schema_version",
                "older",
            ),
            (
                ["m/data.pkl", "m/code/m.py", "m/constants.pkl"],
                400,
                "unsupported_format",
                "TorchScript",
            ),
            (["m/data.pkl", "m/data/0"], 400, "unsupported_format", "torch.save"),
            (["m/data/aotinductor/model/m.so"], 400, "unsupported_format", "AOTInductor"),
            (["out/model.pt2"], 400, "unsupported_format", "Unzip"),
            (["out/m/models/model.json"], 400, "unsupported_format", "subfolder"),
            (["notes.txt"], 400, "unsupported_format", "models/"),
            ([], 400, "unsupported_format", "models/"),
        ]:
            with self.subTest(words):
                reply = self.daemon.compile(pack(dict.fromkeys(names, b"x")))
                self.assert_problem(reply, status, code, words)
        newer = example_with({"archive_version": b"1"})
        self.assert_problem(self.daemon.compile(newer), 422, "unsupported_schema_version")

    def test_damaged_archives_leave_the_output_alone(self):
        weighted = example_with({"data/weights/weight_9": b"0123456789"}, zipfile.ZIP_STORED)
        deflated = example_with({"extra/long": bytes(54321)}, zipfile.ZIP_DEFLATED)
        output = self.write("out.pt2", b"old")
        for archive, words in [
            (ARCHIVE[:-100], "cut short"),
            (weighted.replace(b"0123456789", b"0123456780"), "weight_9"),
            (deflated.replace(struct.pack("<I", 54321), struct.pack("<I", 100)), "extra/long"),
            (pack(unpack(ARCHIVE) | {"x": b""}), "root folder"),
            (example_with({"models/notes.txt": b""}), "notes.txt"),
            (example_with({"data/weights/model_weights_config.json": b"{"}), "weights_config"),
        ]:
            with self.subTest(words):
                self.assert_problem(self.daemon.compile(archive), 400, "invalid_archive", words)
                self.assertEqual(run("compile", "-", "-o", output, input=archive).returncode, 1)
                self.assertEqual(output.read_bytes(), b"old")
                self.assertEqual(list(self.folder.glob(".*")), [])

    def test_more_entries_than_plain_zip_can_count(self):
        result = self.compile(example_with({f"extra/{i}": b"" for i in range(66_000)}))
        self.assertEqual(result[-98:-94], b"PK\6\6")
        with zipfile.ZipFile(io.BytesIO(result)) as archive:
            self.assertEqual(len(archive.namelist()), len(unpack(ARCHIVE)) + 66_001)
            self.assertEqual(json.loads(archive.read(REPORT))["target"], "opaque")

    def peak_kilobytes(self, archive):
        """Measured from a small parent, since a child's peak starts at its parent's size."""
        measure = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        path = self.write("in.pt2", archive)
        command = [BINARY, "compile", path, "--quiet", "-o", self.folder / "out.pt2"]
        return int(subprocess.check_output([sys.executable, "-S", "-c", measure, *command]))

    def test_weights_are_streamed(self):
        small = self.peak_kilobytes(ARCHIVE)
        large = self.peak_kilobytes(example_with({"data/weights/weight_9": bytes(100 << 20)}))
        self.assertGreater((self.folder / "out.pt2").stat().st_size, 100 << 20)
        self.assertLess(large - small, 10_000)
