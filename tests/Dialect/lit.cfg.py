"""Run as: lit -Dbuild=BUILD_FOLDER -Dllvm_tools=FOLDER_OF_FILECHECK tests/Dialect"""

import os
from pathlib import Path

import lit.formats

build = Path(lit_config.params["build"]).resolve()

config.name = "moe"
config.suffixes = [".mlir", ".test"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(build / "tests" / "Dialect")
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), lit_config.params["llvm_tools"], os.environ["PATH"]])
