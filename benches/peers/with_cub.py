"""CUB's scan: compiles `scan.cu`, and calls it on PyTorch's tensors."""

import ctypes
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

from job import Array, Prepared, Setup, Share, Workload


def set_up(share: Share) -> Setup:
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"))
    nvcc = shutil.which("nvcc") or toolkit / "bin" / "nvcc"
    source, built = Path(__file__).with_name("scan.cu"), share.folder / "scan.so"
    flags = ["-O3", "-arch=native", "-shared", "-Xcompiler", "-fPIC"]
    with subprocess.Popen([nvcc, *flags, "-o", built, source]) as compiler:
        # Imported here, because it takes seconds that can pass while nvcc works.
        import torch

        torch.ones(1, device=share.device).cpu()
    if compiler.returncode != 0:
        raise RuntimeError("nvcc failed, with the reason on standard error")

    library = ctypes.CDLL(str(built))
    pointer, integer = ctypes.c_void_p, ctypes.c_int
    scratch_bytes = ctypes.POINTER(ctypes.c_size_t)
    library.prefixes.argtypes = [pointer, scratch_bytes, pointer, pointer, integer, integer]
    library.prefixes.restype = ctypes.c_char_p
    version = library.cub_version()
    description = f"CUB {version // 100_000}.{version // 100 % 1000}.{version % 100}"
    return Setup(description, {task: partial(prepare, library, task[0]) for task in share.tasks})


def prepare(library: ctypes.CDLL, workload: Workload) -> Prepared:
    import torch

    from programs import upload
    from with_torch import OPS, on_device, put

    stack = upload(OPS, workload, partial(put, "cuda"))["factors"]
    scratch_bytes = ctypes.c_size_t()

    def call(scratch: int | None, prefixes: int | None) -> None:
        tensors = stack.data_ptr(), prefixes
        sizes = workload.len, workload.size
        if failure := library.prefixes(scratch, ctypes.byref(scratch_bytes), *tensors, *sizes):
            raise RuntimeError(failure.decode())

    call(None, None)
    scratch = torch.empty(scratch_bytes.value, dtype=torch.uint8, device="cuda")

    def scan() -> list[Array]:
        prefixes = torch.empty_like(stack)
        call(scratch.data_ptr(), prefixes.data_ptr())
        return [prefixes]

    return on_device("cuda", workload, scan)
