"""What an H100 can do at best, and how much of that a method reaches."""

from results import Timing, Workload

READ_RATE = 3.05e12
# cuBLAS on 8192³.
F32_RATE = 51e12
F64_RATE = 60e12
# Tensor cores take f16 at twice the 404 TFLOP/s that cuBLAS reaches in TF32, and split operands
# need three products for one.
FAST_RATE = 2 * 404e12 / 3

INDEX_BYTES = 4

LEGEND = f"""\
"Of the limit" is the share that a call reaches of an H100's bandwidth or arithmetic, whichever
binds:

- **Bandwidth** is {READ_RATE / 1e12:.2f} TB/s, the rate of reading. A product reads its input \
once, as stored. A scan
  or a gradient also writes as many bytes, which are counted at the same rate.
- **Arithmetic** is the rate that cuBLAS reaches: {F32_RATE / 1e12:.0f} TFLOP/s in f32, and \
{F64_RATE / 1e12:.0f} in f64, with tensor cores
  that cubecl cannot use. For `Fast` it is taken as {FAST_RATE / 1e12:.0f}: twice cuBLAS's TF32 \
rate for f16, over the
  three products that split operands need. A factor counts as 2d³ operations, or 2d² if it
  multiplies a vector or its chain forgets; four times that if it is complex, three times with a
  gradient, and twice for marginals. Where there are words, each counts as one factor.
  Exponentials and logarithms are not counted. `Full` is set against the rate in f32 even where it
  [uses tensor cores](accuracy.md#tensor-cores-in-full), so there it can pass 100%."""


def factor_bytes(work: Workload) -> int:
    """The bytes that must be read and written for each factor."""
    job, area = work.job, work.size**2
    if job.source == "table":
        return INDEX_BYTES
    # A Markov chain's step has only its emissions, and an affine step has a bias too.
    values = work.size if job.source == "markov" else area * (2 if job.family == "unitary" else 1)
    values += work.size if job.output == "affine" else 0
    writes = job.gradient or job.output in ("prefixes", "marginals")
    return 4 * values * (2 if writes else 1)


def factor_operations(work: Workload) -> int:
    job = work.job
    rows = work.size if job.output in ("product", "prefixes") else 1
    products = 3 if job.gradient else 2 if job.output == "marginals" else 1
    return 2 * rows * work.size**2 * products * (4 if job.family == "unitary" else 1)


def bandwidth_share(timing: Timing) -> float:
    work = timing.workload
    return (timing.padded_bytes or work.factors * factor_bytes(work)) / timing.seconds / READ_RATE


def arithmetic_share(timing: Timing) -> float:
    peak = FAST_RATE if timing.method.endswith("-fast") else F32_RATE
    if timing.workload.kind == "double":
        peak = F64_RATE
    return factor_operations(timing.workload) * timing.rate / (timing.word or 1) / peak


def share(timing: Timing | None) -> str:
    if timing is None:
        return ""
    shares = (bandwidth_share(timing), "bandwidth"), (arithmetic_share(timing), "arithmetic")
    part, limit = max(shares)
    return f"under 1% of {limit}" if part < 0.01 else f"{part:.0%} of {limit}"


def stack_rate(size: int) -> float:
    """The most factors a second from a dense stack in f32."""
    return min(READ_RATE / (4 * size**2), F32_RATE / (2 * size**3))
