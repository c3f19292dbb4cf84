"""libmoegen.so must load beside another LLVM, and on hosts with neither LLVM nor CUDA."""

import ctypes
import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path

from tool_case import BUILD, ToolCase

LIBRARY = BUILD / "lib" / "libmoegen.so"
HEADERS = Path(__file__).parents[2] / "include" / "moegen"
C_HEADER = HEADERS / "c_api.h"
CHECK_PORTABLE = Path(__file__).parents[2] / "scripts" / "check-portable"


def public_names():
    """The classes and functions that the C++ headers export."""
    text = "".join(header.read_text() for header in HEADERS.glob("*.h") if header != C_HEADER)
    return set(
        re.findall(r"(?:class|struct) MOEGEN_EXPORT (\w+)", text) + re.findall(r"^MOEGEN_EXPORT .*?(\w+)\(", text, re.M)
    )


class LibraryTest(ToolCase):
    def symbols(self, which):
        command = [os.environ.get("NM", "nm"), "--dynamic", "--demangle", "--format=just-symbols", which, LIBRARY]
        return self.execute(command).stdout.splitlines()

    def test_exports_the_public_interface_and_nothing_else(self):
        exported = self.symbols("--defined-only")
        c_functions = {name for name in exported if name.startswith("moegen_")}
        self.assertEqual(c_functions, set(re.findall(r"MOEGEN_EXPORT .*?(moegen_\w+)\(", C_HEADER.read_text())))
        self.assertIn("typeinfo for moegen::Error", exported)
        public = "|".join(public_names())
        for name in set(exported) - c_functions:
            self.assertRegex(name, rf"^([a-z ]+ for )?moegen::({public})\b")

    def test_imports_nothing_of_llvm_or_cuda(self):
        imported = self.symbols("--undefined-only")
        self.assertTrue(any(name.startswith("dlopen") for name in imported))
        self.assertEqual([name for name in imported if re.search(r"llvm|LLVM|mlir|nvrtc|^cu[A-Zd]", name)], [])
        self.assertNotRegex(self.execute(["ldd", LIBRARY]).stdout, r"lib(LLVM|MLIR|cuda|nvrtc)")

    def test_loads_with_glibc_2_34(self):
        if platform.freedesktop_os_release().get("VERSION_CODENAME") != "bookworm":
            self.skipTest("only a build on Debian 12 is meant for older systems")
        self.execute([CHECK_PORTABLE, LIBRARY, BUILD / "bin" / "moe-gen"])

    def test_the_portability_check_sees_a_late_symbol(self):
        if not hasattr(ctypes.CDLL(None), "arc4random"):
            self.skipTest("this glibc has no such symbol")
        with tempfile.TemporaryDirectory() as folder:
            source, program = Path(folder, "late.c"), Path(folder, "late")
            source.write_text("unsigned arc4random(void); int main(void) { return arc4random(); }")
            self.execute(["gcc", source, "-o", program])
            done = subprocess.run([CHECK_PORTABLE, program], capture_output=True, text=True, check=False)
        self.assertEqual((done.returncode, done.stdout), (1, f"{program} needs GLIBC_2.36\n"))
