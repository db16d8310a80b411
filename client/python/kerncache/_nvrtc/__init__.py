"""What NVRTC's clients need in Python, beside the interposer, under `kerncache run`."""

import os


def is_on() -> bool:
    return "libkerncache-audit.so" in os.environ.get("LD_AUDIT", "")
