"""triton.compile(), through the cache.

The front end runs here, for the key. Triton's own compile() then does the rest, on a copy of the
source that has this key and this IR, and with a cache manager that stands for the daemon.
"""

from __future__ import annotations

import contextlib
import contextvars
import copy
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

from kerncache import _native
from kerncache._cache import daemon
from kerncache._cache.log import say_once
from kerncache._errors import BuildError, Error
from kerncache._triton import failures, folder, toolchain
from kerncache._triton.kernel import Kernel, describe_source

ManagerType = Callable[[str], Any]

_manager: contextvars.ContextVar[ManagerType | None] = contextvars.ContextVar("", default=None)


def get_cache_manager(key: str) -> Any:
    """Replaces the one that compile() calls."""
    manager = _manager.get() or toolchain.module("runtime.cache").get_cache_manager
    _manager.set(None)  # a listener may compile something else
    return manager(key)


def _note_uncached(source: object, reason: object) -> None:
    say_once(f"Triton kernels are not cached, as {reason}")
    daemon.count_uncached("triton", getattr(source, "name", str(source)), reason)


def _check_cacheable(source: Any, target: Any, options: dict[str, Any]) -> None:
    if reason := toolchain.why_plain():
        raise Error(reason)
    if not isinstance(source, toolchain.module("compiler.compiler").ASTSource):
        raise Error("they are compiled from a file of IR")
    if target.backend != "cuda":
        raise Error(f"they are for {target.backend}")
    for name in ("ir_override", "instrumentation_mode"):
        if options.get(name):
            raise Error(f"{name} is set")


@contextlib.contextmanager
def new_context(backend: Any) -> Iterator[Any]:
    ir = toolchain.module("compiler.compiler").ir
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    try:
        yield context
    finally:
        if hasattr(context, "disable_multithreading"):  # or a forked child could hang
            context.disable_multithreading()


def _call(function: Callable[..., Any], **available: Callable[[], object]) -> Callable[[], Any]:
    """Binds those of the arguments that this release takes."""
    names = inspect.signature(function).parameters
    return functools.partial(function, *(available[name]() for name in names))


def _front_end(source: Any, backend: Any, options: Any, context: Any) -> Callable[[], Any]:
    return _call(
        source.make_ir,
        target=lambda: backend.target,
        options=lambda: options,
        codegen_fns=_call(backend.get_codegen_implementation, options=lambda: options),
        module_map=lambda: backend.get_module_map(),
        context=lambda: context,
    )


def request_for(kernel: Kernel) -> _native.Request:
    request = _native.recipe_request(kernel.name.encode(), "\n".join(kernel.recipe), "triton")
    if os.environ.get("KERNCACHE_RECORD"):
        request.set_manifest_entry(kernel.manifest_entry())
    return request


def with_key(source: Any, kernel: Kernel, module: object) -> Any:
    stand_in = copy.copy(source)
    stand_in.hash = kernel.hash
    stand_in.make_ir = lambda *arguments, **options: module
    return stand_in


def finish(
    compile: Callable[[], Any], kernel: Kernel, claim: _native.Result | _native.Lease
) -> Any:
    """Calls Triton's compile(), which finds the result or else builds under the lease."""
    if isinstance(claim, _native.Result):
        _manager.set(lambda key: folder.Restoring(key, kernel, claim))
    else:
        _manager.set(lambda key: folder.Publishing(key, kernel, claim))
    try:
        return compile()
    except Exception as error:
        if isinstance(claim, _native.Lease) and (log := failures.to_log(error)):
            claim.fail(log)
        raise
    finally:
        _manager.set(None)
        if isinstance(claim, _native.Lease):
            claim.close()


def _claim(kernel: Kernel) -> _native.Result | _native.Lease | Exception | None:
    """An exception is that of the awaited build, and None means doing without the daemon."""
    try:
        return daemon.ask(request_for(kernel).claim)
    except BuildError as failure:
        return failures.from_log(str(failure)) or failure
    except Error as reason:
        _note_uncached(kernel, reason)
        return None


class _Uncacheable(Exception):
    pass


@contextlib.contextmanager
def _or_plain() -> Iterator[None]:
    """If the fault is the program's, Triton's compile() will raise it in its own way."""
    try:
        yield
    except Exception as error:
        has_text = isinstance(error, (Error, OSError))  # the latter's repr() lacks the path
        raise _Uncacheable(str(error) if has_text else repr(error)) from None


def _compile(plain: Callable[[Any], Any], source: Any, target: Any, options: Any) -> Any:
    triton = toolchain.module("compiler.compiler")
    with contextlib.ExitStack() as stack:
        with _or_plain():
            target = target or triton.driver.active.get_current_target()
            _check_cacheable(source, target, dict(options or {}))
            backend = triton.make_backend(target)
            options = backend.parse_options({**dict(options or {}), **source.parse_options()})
            description = describe_source(source)
            make_ir = _front_end(
                source, backend, options, stack.enter_context(new_context(backend))
            )
        try:
            module = make_ir()
        except Exception as error:
            daemon.count_uncached("triton", source.name, "its source does not compile")
            triton.filter_traceback(error)
            raise
        with _or_plain():
            kernel = Kernel(source, target, options, description, str(module))

        claim = _claim(kernel)
        if isinstance(claim, Exception):
            raise claim
        with_exact_key = functools.partial(plain, with_key(source, kernel, module))
        compiled = finish(with_exact_key, kernel, claim) if claim else with_exact_key()
    compiled.src = source
    return compiled


def cached(plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def compile(src: Any, target: Any = None, options: Any = None, *rest: Any, **more: Any) -> Any:
        def compile_plain(source: Any) -> Any:
            return plain(source, target, options, *rest, **more)

        try:
            return _compile(compile_plain, src, target, options)
        except _Uncacheable as uncacheable:
            reason = str(uncacheable)
        compiled = compile_plain(src)
        _note_uncached(src, reason)
        return compiled

    return compile


def only_counted(plain: Callable[..., Any]) -> Callable[..., Any]:
    """For a release whose compile() may take other arguments."""

    @functools.wraps(plain)
    def compile(*arguments: Any, **options: Any) -> Any:
        compiled = plain(*arguments, **options)
        version = toolchain.module().__version__
        _note_uncached(compiled, f"Triton {version} is not a release that it knows")
        return compiled

    return compile
