"""What the tests of the built programs share."""

import json
import os
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ.get("MOEGEN_BUILD_DIR", Path(__file__).parents[2] / "build"))
BAD_INPUT = 2
UNAVAILABLE = 3
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


class ToolCase(unittest.TestCase):
    """Runs programs in a folder, and with a cache, of the test's own."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        os.umask(0o022)  # a cache that anyone can write to is not used
        self.folder = Path(folder.name)
        self.cache = self.folder / "cache"

    def execute(self, command, status=0, environment=None):
        variables = os.environ | {"MOEGEN_CACHE_DIR": str(self.cache)} | (environment or {})
        result = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, status, f"{command}\n{result.stderr}")
        return result

    def moe_gen(self, arguments, status=0, environment=None):
        return self.execute([BUILD / "bin" / "moe-gen", *arguments.split()], status, environment)

    def moe_gen_json(self, arguments):
        return json.loads(self.moe_gen(f"{arguments} --json").stdout)

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def read(self, name):
        return (self.folder / name).read_text()

    def write_logits(self, name, rows):
        body = b"".join(struct.pack(f"<{len(row)}f", *row) for row in rows)
        entry = {"dtype": "F32", "shape": [len(rows), len(rows[0])], "data_offsets": [0, len(body)]}
        header = json.dumps({"logits": entry}).encode()
        (self.folder / name).write_bytes(struct.pack("<Q", len(header)) + header + body)

    def read_tensor(self, name, tensor):
        """The elements of an f32 or i32 tensor in a safetensors file."""
        data = (self.folder / name).read_bytes()
        body = 8 + struct.unpack_from("<Q", data)[0]
        entry = json.loads(data[8:body])[tensor]
        start, end = entry["data_offsets"]
        return memoryview(data[body + start : body + end]).cast({"F32": "f", "I32": "i"}[entry["dtype"]]).tolist()
