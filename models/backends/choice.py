"""Which back end serves a bundle."""

import ctypes
import logging
from typing import Literal

from models.backends import Backend
from models.backends.cpu import CpuBackend
from models.backends.format_1 import Format1Backend
from models.backends.reranker import Reranker
from models.bundle import Bundle
from models.errors import UserError

Device = Literal["auto", "cpu", "cuda"]

log = logging.getLogger("deixis.model")


def open_backend(bundle: Bundle, device: Device) -> Backend:
    backend: Backend = _open_cpu(bundle)
    note = ""
    if device != "cpu":
        try:
            backend = _open_cuda(bundle, fallback=backend)
        except Exception as error:  # Drivers, torch and Triton's compiler each fail in their own way.
            if device == "cuda":
                raise UserError(f"DEIXIS_DEVICE is cuda, but {error}; set it to auto or cpu") from None
            note = f" ({error})"
    log.info("loaded %s on %s%s", bundle.name, backend.device, note)
    return backend


def _open_cpu(bundle: Bundle) -> Backend:
    if rules := bundle.spec.reranking:
        return Reranker(bundle.graph, bundle.spec, rules)
    return Format1Backend(bundle.graph) if bundle.format == 1 else CpuBackend(bundle.graph)


def _open_cuda(bundle: Bundle, fallback: Backend) -> Backend:
    if bundle.spec.reranking:
        raise RuntimeError("the reranker runs only on a CPU")
    # Ask the driver first: importing torch to find no card costs seconds and hundreds of megabytes.
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise RuntimeError("there is no NVIDIA driver") from None
    if driver.cuInit(0) != 0:
        raise RuntimeError("the NVIDIA driver finds no usable GPU")
    try:
        from models.backends.cuda import CudaBackend
    except ImportError as error:
        raise RuntimeError(f"{error.name} is not installed, which the `gpu` extra provides") from None
    return CudaBackend.open(bundle, fallback)
