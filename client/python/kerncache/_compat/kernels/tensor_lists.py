"""Checks the lists of a multi-tensor function, and lays them out for tensor_lists.cuh."""

from __future__ import annotations

import functools
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor

import kerncache
from kerncache import _native

from . import EXCHANGE_API, TYPE_NAMES, build

Lists = Sequence[Sequence[Tensor]]

BLOCK = 256

_MAX_LISTS = 5
_TABLE_BYTES = 3904  # of the 4096 that a kernel's parameters may take
_WORD = 8

_dtype = attrgetter("dtype")


class Operation(NamedTuple):
    source: str
    macro: str
    depths: tuple[int, ...]  # the numbers of lists that it takes
    chunk: int = 2048  # elements for a block


class Table(NamedTuple):
    """What one launch takes."""

    blocks: int
    tensors: int
    words: bytes


class TensorLists:
    def __init__(self, operation: Operation, lists: Lists) -> None:
        if len(lists) not in operation.depths or not all(lists):
            depths = " or ".join(map(str, operation.depths))
            raise RuntimeError(f"expected {depths} lists of tensors, none of them empty")
        self.device = lists[0][0].device
        self.count = len(lists[0])
        self._chunk = operation.chunk
        self._addresses, self._sizes = _read(lists)
        types = tuple(tensors[0].dtype for tensors in lists)
        self.module = _module(operation, lists[0][0].get_device(), types)

    def tables(self) -> Iterator[Table]:
        capacity = _capacity(len(self._addresses))
        for part, blocks, count, head in _heads(self._sizes, self._chunk, capacity):
            rows = [addresses[part].ljust(capacity * _WORD, b"\0") for addresses in self._addresses]
            yield Table(blocks, count, b"".join([head, *rows]))

    def launch(self, kernel: str, flag: Tensor | None, *arguments: object) -> None:
        """For a kernel that takes a flag and a table before the arguments."""
        function, device = self.module[kernel], self.device.index
        for blocks, _, words in self.tables():
            function(blocks, BLOCK, flag, words, *arguments, device=device)

    def flag(self, flag: Tensor) -> Tensor:
        return self.values("noop_flag", flag, torch.int32)

    @contextmanager
    def written_flag(self, flag: Tensor) -> Iterator[Tensor]:
        own = self.flag(flag)
        yield own
        if own is not flag:
            flag.copy_(own)

    def values(
        self, name: str, tensor: Tensor, dtype: torch.dtype = torch.float32, count: int = 1
    ) -> Tensor:
        """The tensor, or a copy if it is not on the lists' GPU."""
        if tensor.dtype != dtype or tensor.numel() < count:
            raise RuntimeError(f"{name} must hold {count} or more values of {dtype}")
        return tensor if tensor.device == self.device else tensor.to(self.device)


def _read(lists: Lists) -> tuple[list[bytes], bytes]:
    """The addresses in each list, and the sizes that all have."""
    quickly = [_native.addresses_and_sizes(EXCHANGE_API, tensors) for tensors in lists]
    read = [found or _read_by_methods(tensors) for found, tensors in zip(quickly, lists)]
    if len({sizes for _, sizes in read}) > 1:
        raise RuntimeError("the lists must hold tensors of the same sizes")
    _check_one_device([tensors[0] for tensors in lists])
    unsure = (tensors for found, tensors in zip(quickly, lists) if not found)
    if not all(all(map(Tensor.is_contiguous, tensors)) for tensors in unsure):
        for matched in zip(*lists):
            _check_layout(matched)
    return [addresses for addresses, _ in read], read[0][1]


def _read_by_methods(tensors: Sequence[Tensor]) -> tuple[bytes, bytes]:
    # The loops run inside map(), as a model may have thousands of tensors.
    if len(set(map(_dtype, tensors))) > 1:
        raise RuntimeError("the tensors of a list must have one type")
    _check_one_device(tensors)
    addresses, sizes = (array("q", map(ask, tensors)) for ask in (Tensor.data_ptr, Tensor.numel))
    return addresses.tobytes(), sizes.tobytes()


def _check_one_device(tensors: Sequence[Tensor]) -> None:
    if len(set(map(Tensor.get_device, tensors))) > 1:
        devices = " and ".join(sorted({str(tensor.device) for tensor in tensors}))
        raise RuntimeError(f"the tensors are not on the same device, but on {devices}")


def _check_layout(matched: Sequence[Tensor]) -> None:
    formats = torch.contiguous_format, torch.channels_last, torch.channels_last_3d
    if not any(all(t.is_contiguous(memory_format=f) for t in matched) for f in formats):
        raise RuntimeError("matching tensors must be contiguous, in the same memory format")


@functools.lru_cache(maxsize=256)
def _heads(sizes: bytes, chunk: int, capacity: int) -> list[tuple[slice, int, int, bytes]]:
    """For each table: its bytes of a list's addresses, its blocks, its tensors and its start."""
    heads = []
    for first in range(0, len(sizes) // _WORD, capacity):
        part = slice(first * _WORD, (first + capacity) * _WORD)
        own_sizes = array("q", sizes[part])
        ends = list(accumulate(-(-size // chunk) for size in own_sizes))
        padding = [0] * (capacity - len(ends))
        words = array("q", [first, len(ends), *ends, *padding, *own_sizes, *padding])
        if ends[-1]:
            heads.append((part, ends[-1], len(ends), words.tobytes()))
    return heads


def _capacity(depth: int) -> int:
    return (_TABLE_BYTES // _WORD - 2) // (depth + 2)


@functools.cache
def _module(operation: Operation, device: int, types: tuple[torch.dtype, ...]) -> kerncache.Module:
    if device < 0:
        raise RuntimeError("the tensors must be CUDA tensors")
    return build(operation.source, device, **macros(operation, types))


def macros(operation: Operation, types: Sequence[torch.dtype]) -> dict[str, object]:
    for dtype in types:
        if dtype not in (torch.float16, torch.bfloat16, torch.float32):
            raise RuntimeError(
                f"multi-tensor operations take float32, float16 and bfloat16, not {dtype}"
            )
    names = [TYPE_NAMES[dtype] for dtype in types] + ["void"] * (_MAX_LISTS - len(types))
    return {
        operation.macro: 1,
        "LISTS": len(types),
        **{f"T{index}": name for index, name in enumerate(names)},
        "CAPACITY": _capacity(len(types)),
        "BLOCK": BLOCK,
        "CHUNK": operation.chunk,
    }
