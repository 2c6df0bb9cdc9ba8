"""Builds example.c against the copy of the library under $PREFIX."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import run
from inputs import EXAMPLE, FIXTURES

PREFIX = Path(os.environ["PREFIX"])


def output_of(*command, **environment):
    return subprocess.check_output(command, env={**os.environ, **environment})


def with_fractions():
    """The example with dropouts of its input, of which a misread 0.5 would delete one."""
    program = json.loads(EXAMPLE)
    graph, signature = program["graph_module"]["graph"], program["graph_module"]["signature"]
    value = graph["outputs"][0]
    for name, p in (("half", 0.5), ("little", 1.5e-07)):
        graph["tensor_values"][name] = graph["tensor_values"][value["as_tensor"]["name"]]
        arguments = {"input": value, "p": {"as_float": p}, "train": {"as_bool": True}}
        value = {"as_tensor": {"name": name}}
        inputs = [{"name": key, "arg": arg, "kind": 1} for key, arg in arguments.items()]
        node = {"target": "torch.ops.aten.dropout.default", "inputs": inputs, "outputs": [value]}
        graph["nodes"].append(node | {"metadata": {}, "name": name})
    graph["outputs"][0] = signature["output_specs"][0]["user_output"]["arg"] = value
    return json.dumps(program).encode()


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        query = "pkg-config", "--cflags", "--libs", "dealias"
        flags = output_of(*query, PKG_CONFIG_PATH=f"{PREFIX}/lib/pkgconfig").decode()
        cls.example = cls.folder / "example"
        compiler = [*shlex.split(os.environ["CC"]), "-std=c99", "-Wall", "-Werror"]
        source = Path(__file__).with_name("example.c")
        link = [*shlex.split(flags), f"-Wl,-rpath,{PREFIX}/lib"]
        subprocess.run([*compiler, source, "-o", cls.example, *link], check=True)

    def test_exports_just_what_the_header_declares(self):
        table = output_of("nm", "-D", "--defined-only", "-j", PREFIX / "lib/libdealias.so")
        header = (PREFIX / "include/dealias.h").read_text()
        declared = re.findall(r"^(?!typedef|/\*| ).*?\b(dealias_\w+)\(", header, re.MULTILINE)
        self.assertEqual(set(table.decode().split()), set(declared))

    def test_gives_what_the_command_gives(self):
        archive = FIXTURES / "example.pt2"
        expected = run("compile", archive, "--target=vulkan").stdout
        self.assertEqual(output_of(self.example, archive, "target", "vulkan", LC_ALL="C"), expected)

    def test_refusal(self):
        command = [self.example, FIXTURES / "refused.json"]
        result = subprocess.run(command, capture_output=True, env={"LC_ALL": "C"}, check=False)
        self.assertEqual((result.returncode, result.stdout), (1, b""))
        self.assertRegex(result.stderr, rb"^model\.py:\d+: .* \[constant_written\]\n$")

    def test_locale_of_the_host_changes_nothing(self):
        """German writes 0,5. Turkish does too, and has another upper case of i."""
        path = self.folder / "fractions.json"
        path.write_bytes(with_fractions())
        for language, charset in (("de_DE", "UTF-8"), ("tr_TR", "ISO-8859-9")):
            output_of("localedef", "-i", language, "-f", charset, self.folder / language)
            environment = {"LOCPATH": str(self.folder), "LC_ALL": language}
            self.assertEqual(output_of("locale", "decimal_point", **environment), b",\n")
            for source in (path, FIXTURES / "dynamic.json", FIXTURES / "example.pt2"):
                command = self.example, source, "print_after", "all"
                self.assertEqual(
                    output_of(*command, **environment), output_of(*command, LC_ALL="C")
                )
            result = output_of(self.example, path, **environment)
            self.assertEqual(
                re.findall(rb'"p", "arg": {"as_float": (.*?)}', result), [b"0.5", b"1.5e-07"]
            )
