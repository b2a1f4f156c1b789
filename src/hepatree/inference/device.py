"""Where networks run, and in what precision. PyTorch is imported only where it must be asked."""

import ctypes
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from hepatree.errors import HepatreeError, InputError

if TYPE_CHECKING:
    import torch


def is_cpu(name: str) -> bool:
    return name == "cpu" or (name == "auto" and not _has_gpu_driver()) or choose_device(name).type == "cpu"


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return Path("/dev/kfd").exists()  # AMD's, which PyTorch also calls cuda.
    return True


def choose_device(name: str = "auto") -> torch.device:
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", name):
        raise InputError(
            f"There is no device {name!r}. Choose auto, cpu, cuda, a GPU such as cuda:1, or mps."
        )
    device = torch.device(name)
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": torch.mps.device_count()}
    if not (count := counts[device.type]):
        raise InputError(f"PyTorch finds no {device.type} device on this machine. Set `device` to cpu.")
    if (device.index or 0) >= count:
        raise InputError(f"There is no {name}. GPUs are numbered from 0, and PyTorch finds {count}.")
    return device


@contextmanager
def enough_memory(remedy: str = "Free some, or set `device` to cpu.") -> Iterator[None]:
    """Say in one line that a GPU has run out."""
    try:
        yield
    except RuntimeError as error:
        if "out of memory" not in str(error):  # CUDA, cuDNN and MPS each raise a class of their own.
            raise
        raise HepatreeError(f"The GPU is out of memory. {remedy}") from error


def has_native_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has bfloat16 instructions. Emulated, it is slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    # oneDNN, which runs the convolutions, obeys a cap on the instructions that it may use.
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "DEFAULT")).upper()
    allowed = any(word in cap for word in ("DEFAULT", "ALL", "BF16", "FP16", "AMX", "AVX10"))
    return allowed and torch.cpu._is_avx512_bf16_supported()


def choose_precision(device: torch.device, name: str = "auto") -> torch.dtype:
    import torch

    if name == "auto":
        return torch.bfloat16 if has_native_bfloat16(device) else torch.float32
    if name not in ("float32", "bfloat16"):
        raise InputError(f"There is no precision {name!r}. Choose auto, float32 or bfloat16.")
    return getattr(torch, name)


def describe_hardware(device: torch.device) -> str:
    import torch

    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    name = next((line.partition(": ")[2] for line in lines if "model name" in line), platform.machine())
    return f"{name}, {torch.get_num_threads()} threads"
