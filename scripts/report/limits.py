"""What an H100 can do at best, and how much of that a product reaches."""

from results import Timing

READ_RATE = 3.05e12
# cuBLAS on 8192³.
F32_RATE = 51e12
F64_RATE = 60e12
# Tensor cores take f16 at twice the 404 TFLOP/s that cuBLAS reaches in TF32, and split operands
# need three products for one.
FAST_RATE = 2 * 404e12 / 3

TABLE_KINDS = ("table", "double", "tenfold", "words")
INDEX_BYTES = 4

LEGEND = f"""\
The limit is an H100's, whichever binds: reading the bytes as stored at {READ_RATE / 1e12:.2f} \
TB/s, or 2d³
operations for each factor (for each word, where there are words) at the rate that cuBLAS reaches.
That is {F32_RATE / 1e12:.0f} TFLOP/s in f32, and {F64_RATE / 1e12:.0f} in f64, with tensor cores \
that cubecl cannot use. For `Fast` it is
taken as {FAST_RATE / 1e12:.0f}: twice cuBLAS's TF32 rate for f16, over the three products that \
split operands need."""


def read_share(timing: Timing) -> float:
    work = timing.workload
    factor_bytes = INDEX_BYTES if work.kind in TABLE_KINDS else 4 * work.size**2
    return (timing.padded_bytes or work.factors * factor_bytes) / timing.seconds / READ_RATE


def arithmetic_share(timing: Timing) -> float:
    peak = FAST_RATE if timing.method.endswith("-fast") else F32_RATE
    if timing.workload.kind == "double":
        peak = F64_RATE
    return 2 * timing.workload.size**3 * timing.rate / (timing.word or 1) / peak


def share(timing: Timing | None) -> str:
    if timing is None:
        return ""
    part, limit = max((read_share(timing), "reading"), (arithmetic_share(timing), "arithmetic"))
    return f"{part:.0%} of {limit}"


def stack_rate(size: int) -> float:
    """The most factors a second from a dense stack in f32."""
    return min(READ_RATE / (4 * size**2), F32_RATE / (2 * size**3))
