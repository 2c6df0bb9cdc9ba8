"""Archives that hold an entry twice, or that change while they are read."""

import io
import json
import os
import subprocess
import warnings
import zipfile

from harness import BINARY, ENVIRONMENT, ServiceTest, run
from inputs import ARCHIVE, example_with, unpack

CONFIG = "data/weights/model_weights_config.json"
FLAGS = "--format=pte", "--delegate=none", "--quiet"


def with_weight(byte):
    """The example, whose long constant method fills a pipe before the weight is written."""
    weight = json.loads(unpack(ARCHIVE)[f"example/{CONFIG}"])["config"]["weight"]["path_name"]
    size = len(unpack(ARCHIVE)[f"example/data/weights/{weight}"])
    methods = json.dumps({"padding": "x" * (1 << 20)}).encode()
    return example_with(
        {f"data/weights/{weight}": byte * size, "extra/constant_methods.json": methods}
    )


class ChangingInput(ServiceTest):
    def lower_during(self, change):
        path = self.write("model.pt2", with_weight(b"1"))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen([BINARY, "compile", path, *FLAGS], env=ENVIRONMENT, **pipes) as child:
            first = child.stdout.read(1)
            change(path)
            rest, errors = child.communicate()
        return child.returncode, first + rest, errors.decode()

    def test_an_overwritten_archive_is_an_error(self):
        for content in (with_weight(b"2"), b""):
            status, _, errors = self.lower_during(lambda path, new=content: path.write_bytes(new))
            self.assertEqual(status, 2)
            self.assertIn("changed while it was read", errors)

    def test_so_is_one_that_keeps_its_time(self):
        def overwrite(path):
            before = path.stat()
            path.write_bytes(with_weight(b"2"))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

        status, _, errors = self.lower_during(overwrite)
        self.assertEqual(status, 1)
        self.assertIn("invalid_archive", errors)

    def test_an_archive_may_be_replaced_by_a_rename(self):
        result = self.lower_during(self.write("new.pt2", with_weight(b"2")).replace)
        expected = run("compile", "-", *FLAGS, input=with_weight(b"1")).stdout
        self.assertEqual(result, (0, expected, ""))

    def test_an_entry_that_stands_twice_is_refused(self):
        daemon = self.serve()
        for name in ("example/data/weights/weight_0", "example/models/model.json"):
            buffer = io.BytesIO(ARCHIVE)
            with warnings.catch_warnings(), zipfile.ZipFile(buffer, "a") as archive:
                warnings.simplefilter("ignore")
                archive.writestr(name, unpack(ARCHIVE)[name])
            reply = daemon.compile(buffer.getvalue())
            self.assert_problem(reply, 400, "invalid_archive", f"two entries named {name}")
