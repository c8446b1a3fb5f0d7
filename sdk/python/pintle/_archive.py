"""Lets a component import modules while it runs, although it has no files.

A component is a snapshot of the interpreter. Just before that is taken, `keep` reads into memory the source of each
module that may still be imported. No module runs until something imports it.
"""

import importlib.util
import os
import sys
import sysconfig
import zlib
from collections.abc import Collection, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

# These are large, and need a screen, a terminal or other programs.
_LEFT_OUT = {"curses", "ensurepip", "idlelib", "pydoc_data", "test", "tkinter", "turtle", "turtledemo", "venv"}


class _Archive:
    """A finder and a loader."""

    def __init__(self) -> None:
        # By module: its file, whether it is a package, and its compressed source.
        self.modules: dict[str, tuple[str, bool, bytes]] = {}

    def add(self, name: str, path: Path) -> None:
        is_package = path.is_dir()
        file = path / "__init__.py" if is_package else path
        if name not in sys.modules:
            self.modules[name] = (str(file), is_package, zlib.compress(file.read_bytes() if file.is_file() else b"", 9))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        file, is_package, _ = self.modules[name]
        folders = [os.path.dirname(file)] if is_package else None
        return importlib.util.spec_from_file_location(name, file, loader=self, submodule_search_locations=folders)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        file, _, source = self.modules[module.__spec__.name]
        exec(compile(zlib.decompress(source), file, "exec", dont_inherit=True), module.__dict__)


def keep(plugin: ModuleType, wanted: Collection[str]) -> None:
    """Keeps the standard library, and the whole of each library that is wanted or in use.

    Of the modules beside `plugin` it keeps only the wanted ones, since a file that nothing imports may hold anything.
    """
    # This imports a module that is named after the platform, and so is on no list.
    sysconfig.get_config_vars()
    archive = _Archive()
    project = Path(plugin.__file__ or "").parents[1 if hasattr(plugin, "__path__") else 0]
    names = {name.partition(".")[0] for name in (*wanted, *sys.modules, *sys.stdlib_module_names)}
    for name in sorted(names - _LEFT_OUT):
        spec = PathFinder.find_spec(name)
        for place in map(Path, (spec.submodule_search_locations or [spec.origin or ""]) if spec else []):
            for module, path in _modules(name, place):
                if place.parent != project or module in wanted:
                    archive.add(module, path)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), archive)


def _modules(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    if path.suffix == ".py":
        yield name, path
    elif path.is_dir():
        # A name tells nothing of whether a module is needed: Jinja imports `jinja2.tests`, and Django `0001_initial`.
        named = ((item.name.removesuffix(".py"), item) for item in path.iterdir())
        inside = [(stem, item) for stem, item in named if stem != "__init__" and "." not in stem]
        modules = [module for stem, item in inside for module in _modules(f"{name}.{stem}", item)]
        if modules or (path / "__init__.py").is_file():
            yield name, path
            yield from modules
