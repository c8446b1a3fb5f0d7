"""Makes a component of the project in the current folder. `pintle build` runs this.

It takes the file to write, puts the custom resources beside that as JSON, and prints the project's name.
"""

import contextlib
import importlib
import json
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

from . import _needs, _registry

PACKAGE = Path(__file__).parent
MODULE = "plugin"

_ENTRY = f"""
import sys
sys.dont_write_bytecode = True
import {MODULE}
from pintle._exports import Configurable, Predicate
"""
_CONTROLLER_ENTRY = (
    "from pintle._controller_exports import Controller, Mapper\n"
    "from pintle._hook_exports import Admission, Conversion\n"
)


def main(output: str) -> None:
    project = tomllib.loads(Path("pyproject.toml").read_text("utf-8-sig")).get("project", {})
    name = project.get("name")
    if not name:
        sys.exit("pyproject.toml needs a `name` under [project]")
    if not Path(f"{MODULE}.py").exists() and not Path(MODULE).is_dir():
        sys.exit(f"there is no {MODULE}.py, which is where a plugin starts")

    # Importing it here tells which kind of plugin it is, and shows most mistakes at once.
    sys.path.insert(0, str(Path.cwd()))
    with contextlib.redirect_stdout(sys.stderr):
        importlib.import_module(MODULE)
    is_controller = _registry.current.is_controller
    if not is_controller and _registry.current.predicate is None:
        sys.exit(f"{MODULE}.py has no @pintle.predicate, and no handler from pintle.on")

    needs = sorted(_needs.imported_by(Path.cwd(), MODULE) | _needs.provided_by(project.get("dependencies", [])))
    entry = (
        _ENTRY
        + (_CONTROLLER_ENTRY if is_controller else "")
        + f"from pintle._archive import keep\nkeep({MODULE}, {needs})\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "_pintle_entry.py").write_text(entry, "utf-8")
        command = [sys.executable, "-c", "import componentize_py; componentize_py.script()", "--quiet"]
        command += ["--wit-path", str(PACKAGE / "wit")]
        command += ["--world", "operator-plugin" if is_controller else "predicate-plugin"]
        command += ["componentize", "_pintle_entry", "--output", output]
        for path in (folder, ".", str(PACKAGE.parent), sysconfig.get_path("purelib")):
            command += ["--python-path", path]
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
            sys.exit("componentize-py failed")
    Path(output).with_suffix(".json").write_text(json.dumps(_registry.current.resources))
    print(name)


if __name__ == "__main__":
    main(sys.argv[1])
