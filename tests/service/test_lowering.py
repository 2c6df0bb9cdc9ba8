"""The ways to ask for a .pte file. What is in one is tested on ExecuTorch's runtime."""

import email
import gzip
import json
import urllib.parse
import zipfile

from harness import ServiceTest, run
from inputs import ARCHIVE, EXAMPLE, example_with, pack, unpack

CONFIG = "example/data/weights/model_weights_config.json"
WEIGHT = "example/data/weights/weight_0"


def expanded_to_4_gb():
    """The example, cut down to returning its weight, which repeats one number."""
    entries = unpack(ARCHIVE)
    program = json.loads(entries["example/models/model.json"])
    config = json.loads(entries[CONFIG])
    graph, signature = (program["graph_module"][key] for key in ("graph", "signature"))
    for meta in (graph["tensor_values"]["p_weight"], config["config"]["weight"]["tensor_meta"]):
        meta.update(sizes=[{"as_int": 1 << 15}] * 2, strides=[{"as_int": 0}] * 2)
    output = {"as_tensor": {"name": "p_weight"}}
    graph.update(nodes=[], outputs=[output])
    signature["output_specs"] = [{"user_output": {"arg": output}}]
    changed = {"example/models/model.json": program, CONFIG: config}
    return pack(entries | {name: json.dumps(each).encode() for name, each in changed.items()})


class Lowering(ServiceTest):
    def setUp(self):
        super().setUp()
        self.daemon = self.serve()

    def lower(self, archive, query=""):
        return self.assert_ok(
            self.daemon.compile(archive, f"format=pte&delegate=none&{query}")
        ).body

    def test_every_way_gives_the_same_file(self):
        reply = self.assert_ok(self.daemon.compile(ARCHIVE, "format=pte&delegate=none"))
        self.assertEqual(reply.headers["Content-Type"], "application/octet-stream")
        self.assertEqual(reply.body[4:8], b"ET12")
        self.assertIn(b"forward\0", reply.body)
        output = self.folder / "model.pte"
        on_disk = example_with({"extra/padding": bytes(9 << 20)})
        deflated = pack(unpack(ARCHIVE), zipfile.ZIP_DEFLATED)
        for archive in (ARCHIVE, gzip.compress(ARCHIVE), deflated, on_disk):
            self.assertEqual(self.lower(archive), reply.body)
            self.assertEqual(
                run(
                    "compile", self.write("in", archive), "-o", output, "--delegate=none"
                ).returncode,
                0,
            )
            self.assertEqual(output.read_bytes(), reply.body)
        self.assertEqual(
            run("compile", "-", "--format=pte", "--delegate=none", input=ARCHIVE).stdout, reply.body
        )

    def test_file_and_diagnostics_from_one_request(self):
        for kind in ("multipart/form-data", "multipart/mixed"):
            reply = self.daemon.compile(
                ARCHIVE, "format=pte&delegate=none", {"Accept": f"{kind}, */*;q=0.1"}
            )
            head = f"Content-Type: {reply.headers['Content-Type']}\r\n\r\n"
            message = email.message_from_bytes(head.encode() + reply.body)
            self.assertEqual((message.get_content_type(), message.defects), (kind, []))
            parts = {
                part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
                for part in message.get_payload()
            }
            diagnostics = self.lower(ARCHIVE, "output=diagnostics")
            self.assertEqual(parts, {"diagnostics": diagnostics, "result": self.lower(ARCHIVE)})
            self.assertIn("plan", json.loads(diagnostics))

    def test_several_programs_are_methods_under_their_names(self):
        entries = unpack(ARCHIVE)
        graph, config = entries.pop("example/models/model.json"), entries.pop(CONFIG)
        for name in ("prefill", "decode"):
            entries[f"example/models/{name}.json"] = graph
            entries[f"example/data/weights/{name}_weights_config.json"] = config
        refusal = self.daemon.compile(pack(entries), "format=pte")
        self.assert_problem(refusal, 422, "methods_share_state", "shared_arenas")
        file = self.lower(pack(entries), "shared_arenas=true")
        found = [name in file for name in (b"prefill\0", b"decode\0", b"forward\0")]
        self.assertEqual(found, [True, True, False])
        report = json.loads(self.lower(pack(entries), "shared_arenas=true&output=diagnostics"))
        self.assertEqual(
            [list(report[key]) for key in ("programs", "plan")], [["prefill", "decode"]] * 2
        )

    def test_the_command_lists_the_kernels(self):
        source, kernels = self.write("model.pt2", ARCHIVE), self.folder / "kernels"
        plan = json.loads(self.lower(ARCHIVE, "output=diagnostics"))["plan"]["forward"]
        flags = "-o", self.folder / "model.pte", "--delegate=none"
        self.assertEqual(run("compile", source, *flags, "--kernels", kernels).returncode, 0)
        self.assertEqual(kernels.read_text(), ",".join(sorted(plan["kernels"])) + "\n")
        self.assertEqual(run("compile", source, *flags, "--kernels", source).returncode, 2)
        self.assertEqual(run("compile", source, "--kernels", kernels).returncode, 2)

    def test_a_result_past_the_limits_is_refused_before_it_is_written(self):
        for limit in ("--max-scratch=16M", "--max-archive=1M"):
            reply = self.serve(limit).compile(expanded_to_4_gb(), "format=pte")
            self.assert_problem(reply, 413, "result_too_large", "--max-scratch")
        self.assert_ok(self.serve("--max-scratch=1K").compile(ARCHIVE, "format=pte"))

    def test_the_timeout_covers_writing(self):
        daemon = self.serve("--timeout=0.1")
        self.assert_problem(
            daemon.compile(expanded_to_4_gb(), "format=pte"), 503, "deadline_exceeded"
        )

    def test_the_only_method_may_be_named(self):
        file = self.lower(ARCHIVE, "method=encode")
        self.assertEqual([name in file for name in (b"encode\0", b"forward\0")], [True, False])

    def test_constant_methods(self):
        methods = '{"get_max_seq_len": 128}'
        query = urllib.parse.urlencode({"constant_methods": methods})
        file = self.lower(example_with({"extra/constant_methods.json": methods.encode()}))
        self.assertIn(b"get_max_seq_len\0", file)
        other = example_with({"extra/constant_methods.json": b'{"other": 1}'})
        self.assertEqual(self.lower(other, query), file)
        flags = "--format=pte", "--delegate=none", "--constant-methods", methods
        self.assertEqual(run("compile", "-", *flags, input=ARCHIVE).stdout, file)
        self.assert_problem(self.daemon.compile(ARCHIVE, query), 400, "invalid_option", "pte")

    def test_bad_json_in_constant_methods_is_named(self):
        archive = example_with({"extra/constant_methods.json": b"{'a': 1}"})
        reply = self.daemon.compile(archive, "format=pte&delegate=none")
        self.assert_problem(reply, 400, "invalid_option", "constant_methods")

    def test_the_limit_of_memory_is_named_as_it_was_given(self):
        archive = example_with({"models/large.json": bytes(9 << 20)}, zipfile.ZIP_DEFLATED)
        result = run("compile", "-", "--max-request-memory=8M", input=archive)
        self.assertIn(b"its limit of 8 MB", result.stderr)

    def test_without_a_scratch_folder_pipes_and_compressed_weights_go_to_memory(self):
        deflated = pack(unpack(ARCHIVE), zipfile.ZIP_DEFLATED)
        flags, nowhere = ("--format=pte", "--delegate=none"), {"TMPDIR": str(self.folder / "none")}
        result = run("compile", "-", *flags, input=deflated, env=nowhere)
        self.assertEqual(result.stdout, self.lower(ARCHIVE))

    def test_bad_weights_are_named_and_leave_no_file(self):
        entries = unpack(ARCHIVE)
        pickled = entries[CONFIG].replace(b'"use_pickle": false', b'"use_pickle": true')
        without = {name: content for name, content in entries.items() if name != WEIGHT}
        for body, code, words in [
            (EXAMPLE, "weights_needed", ".pt2"),
            (pack(without), "weights_needed", "`weight` is missing"),
            (pack(entries | {WEIGHT: entries[WEIGHT][:-1]}), "weights_needed", "cut short"),
            (pack(entries | {WEIGHT: b""}), "weights_needed", "meta device"),
            (pack(entries | {CONFIG: pickled}), "weights_needed", "pickled"),
            (pack(entries | {"example/byteorder": b"big"}), "weights_needed", "big-endian"),
            (
                ARCHIVE.replace(entries[WEIGHT], entries[WEIGHT][::-1]),
                "invalid_archive",
                "weight_0",
            ),
            (self.lower(ARCHIVE), "unsupported_format", "ExecuTorch program already"),
        ]:
            with self.subTest(words):
                self.assert_problem(
                    self.daemon.compile(body, "format=pte&delegate=none"), 400, code, words
                )
                result = run(
                    "compile", "-", "-o", self.folder / "model.pte", "--delegate=none", input=body
                )
                self.assertEqual(result.returncode, 1)
                self.assertEqual([p for p in self.folder.iterdir() if p.suffix != ".log"], [])

    def test_the_file_never_replaces_its_archive(self):
        path = self.write("model.pt2", ARCHIVE)
        self.assertEqual(
            run("compile", path, "--format=pte", "--delegate=none", "-o", path).returncode, 2
        )
        self.assertEqual(path.read_bytes(), ARCHIVE)
