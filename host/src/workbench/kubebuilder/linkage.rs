//! Has `go build` link an operator with the SDK, without a change to any of the project's files.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use include_dir::{Dir, include_dir};
use serde_json::json;

use crate::workbench::go_module::{self, SDK, SDK_MODULE};

/// Go ignores a file with such a name, so the native build and `go mod tidy` do not see it.
pub const ENTRY_FILE: &str = "_pintle.go";

static OPERATOR: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded/go-operator");
const OPERATOR_MODULE: &str = "pintle.dev/sdk/operator";

const LIBRARY: &str = "sigs.k8s.io/controller-runtime";
const OLDEST_MINOR: u32 = 24;
const FILTERS: &str = "\"sigs.k8s.io/controller-runtime/pkg/metrics/filters\"";

/// In the project, and always the same, because Go writes the paths of replaced modules into what it builds.
const FOLDER: &str = ".pintle-build";

/// The folder with all that the build needs. Dropping this removes it.
pub struct Linkage {
    dir: PathBuf,
    /// The main package, as `go build` takes it.
    package: PathBuf,
    _lock: File,
}

impl Linkage {
    /// None for a project with no entry point.
    pub fn prepare(project: &Path) -> anyhow::Result<Option<Self>> {
        let files = go_module::source_files(project);
        let entry = match Vec::from_iter(files.iter().filter(|file| file.ends_with(ENTRY_FILE)))[..] {
            [] => return Ok(None),
            [entry] => entry,
            [first, second, ..] => {
                bail!("a module has one component: remove {} or {}", first.display(), second.display())
            }
        };
        let go_mod = go_module::read_go_mod(project)?;
        check_library(&go_mod)?;

        let lock = File::open(entry).with_context(|| format!("cannot read {}", entry.display()))?;
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another build runs in {}", project.display());
        }
        let main = entry.with_file_name("");
        let linkage =
            Self { dir: project.join(FOLDER), package: Path::new(".").join(main.strip_prefix(project)?), _lock: lock };
        let siblings = files.iter().filter(|file| file.with_file_name("") == main);
        let written = linkage.write_module(project, go_mod).and_then(|()| linkage.write_overlay(entry, siblings));
        written.with_context(|| format!("could not write {}", linkage.dir.display()))?;
        Ok(Some(linkage))
    }

    /// The last ones of `go build`, which runs in the project.
    pub fn arguments(&self) -> [String; 6] {
        let (modules, overlay) = (format!("-modfile={FOLDER}/project.mod"), format!("-overlay={FOLDER}/overlay.json"));
        // Go's stack traces do not need the names that -s leaves out. With no files, the time zones must be linked.
        [
            "-mod=mod".into(),
            modules,
            overlay,
            "-ldflags=-s -w".into(),
            "-tags=timetzdata".into(),
            self.package.display().to_string(),
        ]
    }

    fn write_module(&self, project: &Path, mut go_mod: String) -> anyhow::Result<()> {
        // A killed build may have left it.
        let _ = fs::remove_dir_all(&self.dir);
        for (module, folder, files) in [(SDK_MODULE, "sdk", &SDK), (OPERATOR_MODULE, "operator", &OPERATOR)] {
            let dir = self.dir.join(folder);
            fs::create_dir_all(&dir)?;
            files.extract(&dir)?;
            // controller-runtime requires all that they import, so the project keeps its own versions.
            fs::write(dir.join("go.mod"), format!("module {module}\n\ngo 1.26.0\n"))?;
            if go_module::required(&go_mod, module).is_none() {
                go_mod += &format!("\nrequire {module} v0.0.0\nreplace {module} => ./{FOLDER}/{folder}\n");
            }
        }
        fs::write(self.dir.join(".gitignore"), "*\n")?;
        fs::write(self.dir.join("project.mod"), go_mod)?;
        if project.join("go.sum").exists() {
            fs::write(self.dir.join("project.sum"), fs::read(project.join("go.sum"))?)?;
        }
        Ok(())
    }

    fn write_overlay<'a>(&self, entry: &Path, siblings: impl Iterator<Item = &'a PathBuf>) -> anyhow::Result<()> {
        let mut replaced = BTreeMap::from([(entry.with_file_name("pintle_entry.go"), entry.to_owned())]);
        for (number, file) in siblings.enumerate() {
            let code = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
            if code.contains(FILTERS) {
                let copy = self.dir.join(format!("{number}.txt"));
                fs::write(&copy, code.replace(FILTERS, &format!("\"{OPERATOR_MODULE}/filters\"")))?;
                replaced.insert(file.clone(), copy);
            }
        }
        Ok(fs::write(self.dir.join("overlay.json"), json!({"Replace": replaced}).to_string())?)
    }
}

impl Drop for Linkage {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.dir);
    }
}

/// An older one would end in a page of compiler errors about the SDK.
pub fn check_library(go_mod: &str) -> anyhow::Result<()> {
    let version = go_module::required(go_mod, LIBRARY).with_context(|| format!("go.mod does not require {LIBRARY}"))?;
    let minor = version.strip_prefix("v0.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    ensure!(
        minor.is_none_or(|minor| minor >= OLDEST_MINOR),
        "go.mod has controller-runtime {version}, and Pintle needs v0.{OLDEST_MINOR} or later: run `go get {LIBRARY}@latest`"
    );
    Ok(())
}
