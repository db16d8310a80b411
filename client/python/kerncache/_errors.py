"""The package's exceptions. They are RuntimeErrors, as PyTorch's build failures are."""


class Error(RuntimeError):
    """kerncache could not do it. The message says why."""

    __module__ = "kerncache"


class BuildError(Error):
    """The source does not build, or was canceled. The message holds the compiler's log."""

    __module__ = "kerncache"


class Timeout(Error, TimeoutError):
    """The caller's or the daemon's time limit has passed."""

    __module__ = "kerncache"
