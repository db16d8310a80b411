"""Finds the GPUs and the driver through NVML, which unlike CUDA leaves a process free to fork."""

from __future__ import annotations

import ctypes
import functools
import os
import re
from typing import NamedTuple

from .fatbin import Version

_TEXT_BYTES = 96


class Gpu(NamedTuple):
    name: str
    arch: int
    uuid: str = ""


class Machine(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    driver: str = ""
    cuda: Version | None = None  # the newest CUDA that the driver supports


def this_machine() -> Machine:
    """The visible GPUs. Without any, KERNCACHE_ARCH names the one that the job will run on."""
    machine = _installed()
    gpus = _visible(machine.gpus)
    named = re.fullmatch(
        r"(?:sm_?|compute_)?(\d+)\.?(\d)[af]?(?:\+ptx)?",
        os.environ.get("KERNCACHE_ARCH", "").strip().lower(),
    )
    if not gpus and named:
        gpus = (Gpu("KERNCACHE_ARCH", int(named[1] + named[2])),)
    return machine._replace(gpus=gpus)


def _visible(gpus: tuple[Gpu, ...]) -> tuple[Gpu, ...]:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None or listed.startswith("MIG-"):
        return gpus
    same_order = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    chosen: list[Gpu] = []
    for word in map(str.strip, listed.split(",")):
        if word.startswith("GPU-"):
            chosen += [gpu for gpu in gpus if gpu.uuid.startswith(word)]
        elif word.isdecimal() and int(word) < len(gpus):
            # CUDA numbers unlike GPUs in an order of its own, so the number could mean any.
            alike = len({gpu.arch for gpu in gpus}) == 1
            chosen += [gpus[int(word)]] if same_order or alike else gpus
        else:
            break
    return tuple(dict.fromkeys(chosen))


@functools.cache
def _installed() -> Machine:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return Machine()
    if nvml.nvmlInit_v2():
        return Machine()
    try:
        driver = ctypes.create_string_buffer(_TEXT_BYTES)
        cuda, count = ctypes.c_int(), ctypes.c_uint()
        nvml.nvmlSystemGetDriverVersion(driver, _TEXT_BYTES)
        nvml.nvmlSystemGetCudaDriverVersion_v2(ctypes.byref(cuda))
        nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
        gpus = (_gpu(nvml, index) for index in range(count.value))
        return Machine(
            tuple(gpu for gpu in gpus if gpu),
            driver.value.decode(),
            (cuda.value // 1000, cuda.value % 1000 // 10) if cuda.value else None,
        )
    finally:
        nvml.nvmlShutdown()


def _gpu(nvml: ctypes.CDLL, index: int) -> Gpu | None:
    device, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
    if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)):
        return None
    if nvml.nvmlDeviceGetCudaComputeCapability(device, ctypes.byref(major), ctypes.byref(minor)):
        return None
    name, uuid = (ctypes.create_string_buffer(_TEXT_BYTES) for _ in range(2))
    nvml.nvmlDeviceGetName(device, name, _TEXT_BYTES)
    nvml.nvmlDeviceGetUUID(device, uuid, _TEXT_BYTES)
    return Gpu(name.value.decode(), major.value * 10 + minor.value, uuid.value.decode())
