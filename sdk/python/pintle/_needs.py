"""Finds, at build time, what a project may import later."""

import ast
import contextlib
import importlib.metadata
import importlib.util
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_REQUIREMENT = re.compile(r"\s*([\w.-]+)\s*(?:\[([^]]*)\])?")
_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']+)""")


def imported_by(project: Path, start: str) -> set[str]:
    """The dotted names that the module `start` imports anywhere, directly or through the project's own modules."""
    found: set[str] = set()
    waiting = {start}
    while waiting:
        found.add(name := waiting.pop())
        parent, path = name.rpartition(".")[0], project.joinpath(*name.split("."))
        for file, package in ((path.with_suffix(".py"), parent), (path / "__init__.py", name)):
            # A mistake in a module is for its import to report.
            with contextlib.suppress(OSError, SyntaxError, ValueError, ImportError):
                waiting.update(_imports(ast.parse(file.read_bytes()), package))
        waiting = (waiting | {parent}) - found - {""}
    return found


def _imports(module: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{origin}.{alias.name}" for alias in node.names)


def provided_by(requirements: Iterable[str]) -> set[str]:
    """The top-level packages that these requirements have installed, and theirs in turn."""
    packages: set[str] = set()
    seen: set[str] = set()
    waiting = set(requirements)
    while waiting:
        seen.add(requirement := waiting.pop())
        if not (parts := _REQUIREMENT.match(requirement)):
            continue
        extras = set(re.findall(r"[\w.-]+", parts[2] or ""))
        # One that is not installed was for another platform.
        for distribution in importlib.metadata.distributions(name=parts[1]):
            packages |= {file.parts[0].removesuffix(".py") for file in distribution.files or [] if file.suffix == ".py"}
            for further in distribution.requires or []:
                if further not in seen and (not (needed := set(_EXTRA.findall(further))) or needed & extras):
                    waiting.add(further)
    return {name for name in packages if name.isidentifier()}
