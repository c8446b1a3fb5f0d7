"""Finds, at build time, the top-level packages that a project may import later."""

import ast
import importlib.metadata
import re
from collections.abc import Iterable
from pathlib import Path

_REQUIREMENT = re.compile(r"\s*([\w.-]+)\s*(?:\[([^]]*)\])?")
_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']+)""")


def imported_by(project: Path, start: str) -> set[str]:
    """What the module `start` imports anywhere in its text, and so on through the project's own modules.

    A file that nothing imports stays out of the component, since it may hold anything.
    """
    found: set[str] = set()
    waiting = {start}
    while waiting:
        name = waiting.pop()
        found.add(name)
        for file in [*project.glob(f"{name}.py"), *project.glob(f"{name}/**/*.py")]:
            for node in ast.walk(ast.parse(file.read_bytes(), file)):
                if isinstance(node, ast.Import):
                    waiting |= {alias.name.partition(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    waiting.add(node.module.partition(".")[0])
        waiting -= found
    return found


def provided_by(requirements: Iterable[str]) -> set[str]:
    """What these requirements have installed, and theirs in turn."""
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
