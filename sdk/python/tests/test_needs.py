from pintle import _needs


def test_only_the_projects_modules_that_something_imports_are_followed(tmp_path):
    (tmp_path / "plugin.py").write_text("def later():\n    from util import deep\n")
    (tmp_path / "util").mkdir()
    (tmp_path / "util/deep.py").write_text("import yaml.loader\nimport plugin\nfrom . import broken\n")
    (tmp_path / "util/broken.py").write_text(")")
    (tmp_path / "util/scratch.py").write_text("import boto3\n")
    found = _needs.imported_by(tmp_path, "plugin")
    assert found == {"plugin", "util", "util.deep", "util.broken", "yaml", "yaml.loader"}


def test_a_requirement_brings_its_own_and_only_the_extras_that_it_names(tmp_path, monkeypatch):
    requires = ["base>=1", 'fast; extra == "fast"', 'docs; extra == "docs"', 'absent; sys_platform == "win32"']
    for name, further in {"top": requires, "base": ["top"], "fast": [], "docs": []}.items():
        info = tmp_path / f"{name}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {name}\n" + "".join(f"Requires-Dist: {it}\n" for it in further))
        (info / "RECORD").write_text(f"{name}_module.py,,\n")
        (tmp_path / f"{name}_module.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert _needs.provided_by(["Top[fast] ~= 1.0"]) == {"top_module", "base_module", "fast_module"}
