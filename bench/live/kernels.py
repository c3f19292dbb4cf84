"""A traced kernel, and what its name says that it does."""

import functools
import re
from typing import NamedTuple

# The first pattern that a name matches gives its role. Inductor names a kernel after its neighbours' ops too, and
# torch's top-k has sorts of its own, so the order matters.
_ROLES = {
    "spin": r"^spin_kernel",
    "experts": r"^fused_moe_kernel",
    "sum": r"^moe_combine_|^_?moe_sum|^(?!triton_).*(sum_reduce|topk_sum|finalize)",
    "activation": r"silu|gelu|swiglu|act_and_mul|^moe_\w+_d\d+$",
    "pointwise": r"^triton_poi_",
    "router": r"^moe_route_|topk|route|fused_gate",
    "norm": r"norm|rms|rsqrt|^triton_red_",
    "quantise": r"^moe_dispatch_|^(?!.*(gemm|matmul)).*quant|^triton_per_",
    "gemm": r"^moe_add_parts_|gemm|gemv|nvjet|cutlass|cublas|xmma|matmul|_mm\b|splitk|tiny_|dot_kernel|reduce_1block",
    "sort": r"^moe_(sort|count)_|moe_align|count_and_sort|fillfunctor",
    "memset": r"^memset",
}


class Kernel(NamedTuple):
    """Times are in microseconds."""

    start: float
    duration: float
    stream: int
    name: str

    @property
    def end(self) -> float:
        return self.start + self.duration

    @property
    def role(self) -> str:
        return _role(self.name)


@functools.cache
def short_name(name: str) -> str:
    """Without namespaces and arguments, unless only those tell what a generic kernel does."""
    name = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    qualified = re.split(r"[<(]", name.removeprefix("std::enable_if<").split(">::type ")[-1])[0].strip()
    last = qualified.split("::")[-1]
    if "cutlass" in qualified and not re.search("flash|fmha|attn", name, re.IGNORECASE):
        return f"cutlass {last}"
    if qualified.startswith("at::native") and (op := re.search(r"\w*Functor\w*|\w+_kernel_cuda|\w+Ops\b", name)):
        return f"torch {op[0]}"
    if re.search("gemvx|gemv2", name):
        return "cublas gemv"
    return last or name


@functools.cache
def _role(name: str) -> str:
    short = short_name(name).lower()
    if re.match(r"triton_(red|per)_.*(norm|rsqrt)", short):
        return "norm"
    # A gate may be named after the router that it feeds.
    if short.startswith("moe_gate_") or re.search(r"^(?!triton_).*router_?gemm", short):
        return "gemm"
    return next((role for role, pattern in _ROLES.items() if re.search(pattern, short)), "other")
