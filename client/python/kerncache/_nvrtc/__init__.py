"""What NVRTC's clients need in Python, beside the interposer, under `kerncache run`."""

import contextlib


def is_on() -> bool:
    """LD_AUDIT does not tell, since the hook of `kerncache enable` sets it for children."""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        return any(b"libkerncache-audit.so" in line for line in maps)
    return False
