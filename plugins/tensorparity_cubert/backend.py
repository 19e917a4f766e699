"""Devices and dtypes. The specs are in the modules beside this one, and take and return NumPy arrays."""

from __future__ import annotations

import hashlib

from . import library
from .bert import bert
from .tokenizing import bert_tokenize

NATIVE_OPS = {"bert": "cuBERT_compute_m", "bert_tokenize": "cuBERT_tokenize_compute"}


def versions() -> dict[str, str]:
    # The library does not know its version, so a digest tells one build from another.
    return {"libcuBERT": f"sha256:{hashlib.sha256(library.path().read_bytes()).hexdigest()[:12]}"}


def devices() -> list[str]:
    return [library.device()]


def supports(spec: str, dtype: str, device: str) -> bool:
    if spec == "bert_tokenize":
        return device == "cpu"  # a CUDA build tokenizes on the host too, but cannot show it without the GPU
    return dtype == "float32" or (dtype == "float16" and device == "cuda")


def device_of_output(tensor: object) -> str:
    # The C API copies every result to the host. A build has kernels for one device only, so it cannot fall back.
    return library.device()
