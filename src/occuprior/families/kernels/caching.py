"""Keep compiled kernels on disk for just as long as their sources stay the same."""

import ast
import sys
from collections.abc import Callable, Iterator
from hashlib import sha256
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import numba


def _imported_names(source: bytes, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (module := resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def source_digest(module: str) -> str:
    """Hash a module and all that it imports from its own package, directly or not.

    Parameters
    ----------
    module : str
        The name of a module that has been imported.

    Returns
    -------
    str
        A key for machine code that is made from the module's functions and constants.
    """
    package = module.partition(".")[0]
    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and name not in sources and name.partition(".")[0] == package:
            sources[name] = Path(file).read_bytes()
            waiting += _imported_names(sources[name], sys.modules[name].__package__)
    # numba would otherwise hand unchecked code to a process that asks for bounds checks.
    keyed = sorted(sources.items()), numba.config.BOUNDSCHECK
    return sha256(repr(keyed).encode()).hexdigest()[:16]


def cached_jit(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function on first use, and keep the result on disk if a folder allows it.

    Parameters
    ----------
    function : callable
    **options
        Those of `numba.njit`.

    Returns
    -------
    callable
    """
    # numba watches only the function's own file, but names the cache after the function.
    function.__qualname__ += f"_{source_digest(str(function.__module__))}"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        return numba.njit(**options)(function)
