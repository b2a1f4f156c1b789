"""Where networks run, and in what precision."""

import os
import platform
from pathlib import Path

import torch

from hepatree.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    available = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        name = "cuda" if available["cuda"] else "cpu"
    if name not in available:
        raise InputError(f"There is no device {name!r}. Choose auto, cpu, cuda or mps.")
    if not available[name]:
        raise InputError(f"PyTorch finds no {name} device on this machine. Set `device` to cpu.")
    return torch.device(name)


def has_native_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has bfloat16 instructions. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    # oneDNN, which runs the convolutions, obeys a cap on the instructions that it may use.
    cap = os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "DEFAULT")).upper()
    allowed = any(word in cap for word in ("DEFAULT", "ALL", "BF16", "FP16", "AMX", "AVX10"))
    return allowed and torch.cpu._is_avx512_bf16_supported()


def choose_precision(device: torch.device, name: str = "auto") -> torch.dtype:
    if name == "auto":
        return torch.bfloat16 if has_native_bfloat16(device) else torch.float32
    if name not in ("float32", "bfloat16"):
        raise InputError(f"There is no precision {name!r}. Choose auto, float32 or bfloat16.")
    return getattr(torch, name)


def describe_hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    name = next((line.partition(": ")[2] for line in lines if "model name" in line), platform.machine())
    return f"{name}, {torch.get_num_threads()} threads"
