"""Kernels: which arguments a launch takes, and how it refuses the others."""

from __future__ import annotations

import numbers
import struct
from typing import Any, NoReturn

from kerncache import _arrays, _native, _signature
from kerncache._errors import Error
from kerncache._signature import Parameter

_POINTER_SIZE = 8
_FORMATS = {
    "bool": "?",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float16": "e",
    "bfloat16": "e",  # for its size
    "float32": "f",
    "float64": "d",
}

# By code, device and context: a reset of the device takes its modules with it. Nothing else unloads
# one, since a stream or a graph may still hold a kernel.
_loaded_modules: dict[tuple[bytes, int, int], int] = {}


def _declared_size(parameter: Parameter) -> int | None:
    if parameter.pointer:
        return _POINTER_SIZE
    return struct.calcsize(_FORMATS[parameter.dtype]) if parameter.dtype else None


def _launcher_kind(parameter: Parameter) -> str:
    if parameter.pointer:
        return "p"
    if parameter.dtype in (None, "bool", "float16", "bfloat16"):
        return "-"
    return str(parameter.dtype)[0]


def _holds(dtype: str, pointee: str) -> bool:
    """Signedness is left open, as PyTorch has few unsigned types; bytes may be of any kind."""
    if pointee in ("int8", "uint8"):
        return dtype in ("int8", "uint8", "bool") or dtype.startswith(("float8", "float4"))
    return dtype.removeprefix("u") == pointee.removeprefix("u")


def _encode_number(number: Any, dtype: str) -> bytes:
    if dtype == "bool" and number not in (0, 1):
        raise OverflowError
    if dtype != "bfloat16":
        return struct.pack("<" + _FORMATS[dtype], number)
    bits = int.from_bytes(struct.pack("<f", number), "little")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).to_bytes(2, "little")  # to nearest even


class Kernel(_native.Launcher):
    """Launch it as `kernel(grid, block, *arguments, shared_memory=0, stream=None, device=None)`.

    It runs on the device of its arrays, in the current stream of the first one's library.
    """

    __module__ = "kerncache"

    def __init__(self, name: str, symbol: str, code: bytes, source: str | bytes) -> None:
        self.name = name
        self.symbol = symbol
        self._code = code
        self._source = source
        self._parameters: list[Parameter] = []
        self._sizes: list[int] = []

    def __repr__(self) -> str:
        return f"<kerncache.Kernel {self.name}>"

    def _about(self, index: int) -> str:
        text = self._parameters[index].text
        return f"argument {index + 1} of {self.name}" + (f" ({text})" if text else "")

    # The launcher calls the methods below.

    def _function(self, device: int) -> int:
        key = self._code, device, _native.context_id(device)
        module = _loaded_modules.get(key)
        if module is None:
            module = _loaded_modules.setdefault(key, _native.load_module(device, self._code))
        return _native.find_function(device, module, self.symbol)

    def _layout(self, arguments: tuple[object, ...], device: int) -> list[tuple[str, int]]:
        for value in arguments:
            if device < 0 and (library := _arrays.library_of(value)):
                device = library.device(value)
        device = device if device >= 0 else _native.current_device()
        sizes = _native.parameter_sizes(device, self._function(device))
        parameters = _signature.parameters_of(self.symbol, self._source)

        if sizes is None:
            sizes = [size for size in map(_declared_size, parameters or []) if size]
            if parameters is None or len(sizes) != len(parameters):
                raise Error(
                    f"the parameters of {self.name} are not all pointers and built-in types, "
                    "and checking others takes a driver for CUDA 12.4 or later"
                )
        # The driver decides: a macro may have changed what the declaration means.
        if parameters is None or len(parameters) != len(sizes):
            parameters = [Parameter()] * len(sizes)
        self._sizes = sizes
        self._parameters = [
            parameter if _declared_size(parameter) in (None, size) else Parameter()
            for parameter, size in zip(parameters, sizes)
        ]
        return [(_launcher_kind(p), size) for p, size in zip(self._parameters, sizes)]

    def _admit(self, index: int, value: object) -> tuple[type, object, _arrays.Library] | None:
        library = _arrays.library_of(value)
        if library is None:
            return None
        _, pointer, pointee = self._parameters[index]
        if not pointer and (pointee or self._sizes[index] != _POINTER_SIZE):
            raise TypeError(f"{self._about(index)} is not a pointer, but was given an array")
        dtype = library.dtype(value)
        name = str(dtype).removeprefix("torch.")
        if pointee and not _holds(name, pointee):
            raise TypeError(f"{self._about(index)} takes an array of {pointee}, not of {name}")
        return type(value), dtype, library

    def _encode(self, index: int, value: Any) -> bytes:
        _, pointer, dtype = self._parameters[index]
        size = self._sizes[index]
        given = type(value).__name__
        if value is None and dtype is None and size == _POINTER_SIZE:
            return bytes(size)

        is_number = isinstance(value, numbers.Real)
        if is_number and dtype and not pointer:
            if "float" not in dtype and not isinstance(value, numbers.Integral):
                raise TypeError(f"{self._about(index)} takes an integer, not a {given}")
            try:
                return _encode_number(value, dtype)
            except (OverflowError, struct.error):
                raise OverflowError(f"{self._about(index)} cannot hold {value}") from None

        try:
            view = memoryview(value)
        except TypeError:
            view = None
        # A host array or a NumPy number of just the right size is still not an address.
        is_address = view is not None and (view.format[-1] == "P" or isinstance(value, bytes))
        if view is not None and view.nbytes == size and (is_address or not pointer):
            return view.tobytes()
        if pointer:
            wanted = "a tensor or CuPy array on the GPU, None or a ctypes.c_void_p"
        elif dtype:
            wanted = "a number"
        else:
            wanted = f"{size} bytes (a NumPy scalar, a ctypes value or bytes)"
            given += f" of {view.nbytes} bytes" if view is not None else ""
        raise TypeError(f"{self._about(index)} takes {wanted}, not {given}")

    def _stream(self, stream: object, device: int) -> int:
        return _arrays.current_stream(device) if stream is None else _arrays.stream_handle(stream)

    def _refuse_count(self, count: int) -> NoReturn:
        raise TypeError(
            f"{self.name} takes {len(self._sizes)} arguments after its grid and block, not {count}"
        )

    def _refuse_array(self, index: int, its_device: int, device: int) -> NoReturn:
        if its_device < 0:
            fault = "is not on a GPU"
        elif its_device != device:
            fault = f"is on GPU {its_device}, but the launch is on GPU {device}"
        else:
            fault = "is not contiguous; if the kernel knows its strides, pass a ctypes.c_void_p"
        raise ValueError(f"{self._about(index)} {fault}")
