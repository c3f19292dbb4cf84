"""Imports the given modules in order, and then compiles with both moe-gen's LLVM and Triton's.

python tests/Python/import_order.py triton torch moegen
"""

import importlib
import sys

for name in sys.argv[1:]:
    importlib.import_module(name)

import torch  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402

import moegen  # noqa: E402


@triton.jit
def negate(values):
    places = values + tl.arange(0, 8)
    tl.store(places, -tl.load(places))


router = moegen.Router(experts=8, top_k=2)
assert router.emit("cubin", arch="sm_90")
assert triton.compile(triton.compiler.ASTSource(negate, {"values": "*fp32"}), GPUTarget("cuda", 90, 32)).asm["cubin"]
assert router.emit(arch="sm_90", rows=4096)
if torch.cuda.is_available():
    logits = torch.arange(8.0, device="cuda")[None]
    assert router(logits).ids.tolist() == [[7, 6]]
    negate[(1,)](logits)
    assert router(logits).ids.tolist() == [[0, 1]]
    print("routed")
