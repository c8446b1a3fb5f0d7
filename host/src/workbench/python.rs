//! Projects in Python. The SDK's `_build` module does the building, on componentize-py.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::Context;
use async_trait::async_trait;
use include_dir::{Dir, include_dir};
use pintle_testenv::tools;

use super::{
    Kind, Language, child,
    contract::WIT,
    derived,
    language::{Compiled, Toolchain},
    scaffold::Scaffold,
};

static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/python");

/// The bindings that it generates differ between its versions.
const COMPONENTIZE_PY: &str = "0.25.1";
const VIRTUAL_ENV: &str = ".venv";
/// In that folder: the dependencies as they were last installed. While they stay the same, a build needs no network.
const RECEIPT: &str = "pintle-dependencies.txt";
/// Prints each on a line. It is here, since a project's copy of the SDK may be older than this.
const LIST_DEPENDENCIES: &str = r#"
import pathlib, sys, tomllib
try:
    project = tomllib.loads(pathlib.Path("pyproject.toml").read_text("utf-8-sig")).get("project", {})
except ValueError as error:
    sys.exit(f"pyproject.toml: {error}")
wanted = project.get("dependencies", [])
if not isinstance(wanted, list) or not all(isinstance(item, str) for item in wanted):
    sys.exit("pyproject.toml: `dependencies` must be a list of strings")
print(*wanted, sep="\n")
"#;

pub struct Python;

impl Language for Python {
    fn name(&self) -> &'static str {
        "python"
    }

    fn marker(&self) -> &'static str {
        "pyproject.toml"
    }

    fn main_file(&self) -> &'static str {
        "plugin.py"
    }

    fn test_command(&self) -> &'static str {
        "python3 -m pytest"
    }

    fn scaffold(&self, kind: Kind, project: &Scaffold) -> anyhow::Result<()> {
        match kind {
            Kind::Predicate => {
                project.file("plugin.py", include_str!("templates/python/predicate/plugin.py"))?;
                project.file("test_plugin.py", include_str!("templates/python/predicate/test_plugin.py"))?;
            }
            Kind::Controller => {
                project.file("plugin.py", include_str!("templates/python/controller/plugin.py"))?;
                project.file("test_plugin.py", include_str!("templates/python/controller/test_plugin.py"))?;
            }
        }
        project.template("pyproject.toml", include_str!("templates/python/manifest.toml"))?;
        project.template(".gitignore", "/.venv\n__pycache__\n/{{name}}.wasm\n")?;

        project.file("sdk/LICENSE", include_str!("../../embedded/LICENSE"))?;
        // Not its folders, which may hold what Python cached on the machine that built us.
        SDK.files().try_for_each(|file| project.file(Path::new("sdk/pintle").join(file.path()), file.contents()))?;
        project.tree("sdk/pintle/wit", &WIT)
    }

    fn is_source(&self, path: &Path) -> bool {
        let is_test = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("test_"));
        path.extension().is_some_and(|it| it == "py" || it == "toml") && !is_test
    }

    fn toolchain(&self, dir: &Path) -> anyhow::Result<Box<dyn Toolchain>> {
        let dirs = [tools::path_dirs(), tools::environment_dirs()].concat();
        let mut found: Vec<_> = dirs.iter().filter_map(|dir| tools::find("python3", [dir])).collect();
        found.retain(|python| can_run(python, "import sys; sys.exit(sys.version_info < (3, 11))"));
        found.first().context("found no python3 on PATH that is 3.11 or newer. Install one from https://python.org")?;
        Ok(Box::new(Componentize { project: dir.into(), pythons: found }))
    }
}

fn can_run(python: &Path, code: &str) -> bool {
    let status = Command::new(python).args(["-c", code]).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}

struct Componentize {
    project: PathBuf,
    /// The machine's, in the order of preference.
    pythons: Vec<PathBuf>,
}

impl Componentize {
    /// A Python that has componentize-py and the project's dependencies. Only the project's own gets anything installed.
    async fn python(&self) -> anyhow::Result<PathBuf> {
        let dependencies = self.run(&self.pythons[0], &["-c", LIST_DEPENDENCIES]).await?;
        let mut wanted = Vec::from_iter(dependencies.lines().filter(|line| !line.is_empty()));
        let check =
            format!("import importlib.metadata as m; assert m.version('componentize-py') == {COMPONENTIZE_PY:?}");
        let own = self.project.join(VIRTUAL_ENV).join("bin/python3");
        if !own.exists() {
            if let Some(ready) = self.pythons.iter().find(|python| wanted.is_empty() && can_run(python, &check)) {
                return Ok(ready.clone());
            }
            self.run(&self.pythons[0], &["-m", "venv", VIRTUAL_ENV]).await?;
        }
        let tool = format!("componentize-py=={COMPONENTIZE_PY}");
        let has_tool = can_run(&own, &check);
        wanted.extend((!has_tool).then_some(tool.as_str()));
        let receipt = self.project.join(VIRTUAL_ENV).join(RECEIPT);
        let is_installed = has_tool && fs::read_to_string(&receipt).is_ok_and(|it| it == dependencies);
        if !wanted.is_empty() && !is_installed {
            let what = format!("{} into {VIRTUAL_ENV}", wanted.join(", "));
            crate::stderr::write(&format!("Installing {what}\n"));
            self.install(&own, &wanted).await.with_context(|| format!("could not install {what}"))?;
            fs::write(&receipt, &dependencies).with_context(|| format!("could not write {}", receipt.display()))?;
        }
        Ok(own)
    }

    async fn install(&self, python: &Path, requirements: &[&str]) -> anyhow::Result<()> {
        // An environment that uv made has no pip.
        if !can_run(python, "import pip") {
            self.run(python, &["-m", "ensurepip"]).await?;
        }
        let pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--"];
        self.run(python, &[&pip, requirements].concat()).await.map(drop)
    }

    async fn run(&self, python: &Path, args: &[&str]) -> anyhow::Result<String> {
        let mut command = Command::new(python);
        command.args(args).current_dir(&self.project).env("PYTHONPATH", "sdk").env("PYTHONDONTWRITEBYTECODE", "1");
        child::output_of(command).await
    }
}

#[async_trait]
impl Toolchain for Componentize {
    async fn compile(&self) -> anyhow::Result<Compiled> {
        let scratch = tempfile::tempdir().context("could not make a temporary folder")?;
        let output = scratch.path().join("component.wasm");
        let args = ["-m", "pintle._build", output.to_str().context("the temporary folder's name is not UTF-8")?];
        let name = self.run(&self.python().await?, &args).await?.trim().into();
        // A project has its own copy of the SDK, which may know no custom resources.
        let crds = derived::of_types(&fs::read_to_string(output.with_extension("json")).unwrap_or("[]".into()))?;
        Ok(Compiled { name, wasm: fs::read(&output).context("componentize-py wrote no component")?, crds: Some(crds) })
    }
}
