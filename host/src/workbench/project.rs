//! A folder with a plugin's source in it.

use std::{
    fs::Permissions,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use pintle_wasm::MemoryLimits;

use super::{FileChanges, Language, derived, go, language::Toolchain, python, rust};

/// A folder is in the first language whose marker it has. The first is also the default of `new`.
pub const LANGUAGES: &[&dyn Language] = &[&rust::Rust, &go::Go, &python::Python];

pub struct Project {
    dir: PathBuf,
    language: &'static dyn Language,
    toolchain: Box<dyn Toolchain>,
}

impl Project {
    /// Fails if the folder is no project, or if the machine lacks the tools to build it.
    pub fn open(dir: &Path) -> anyhow::Result<Self> {
        let real = dir.read_dir().and_then(|_| dir.canonicalize());
        let dir = real.with_context(|| format!("cannot read the folder {}", dir.display()))?;
        let language = *LANGUAGES.iter().find(|language| dir.join(language.marker()).is_file()).with_context(|| {
            let markers: Vec<_> = LANGUAGES.iter().map(|language| language.marker()).collect();
            format!("{} is not a project: it has no {}. `pintle new` makes one", dir.display(), markers.join(" or "))
        })?;
        Ok(Self { toolchain: language.toolchain(&dir)?, language, dir })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Writes `crds` and the component `NAME.wasm`, and gives that name. A failure leaves the file as it was.
    pub async fn build(&self, memory: MemoryLimits) -> anyhow::Result<String> {
        let compiled = self.toolchain.compile().await?;
        let component = pintle_wasm::componentize(&compiled.wasm).context("what was built is not a plugin")?;
        if let Some(mut crds) = compiled.crds {
            crds.extend(derived::of_component(&component, memory).await.context("could not derive its CRDs")?);
            derived::write(&self.dir, &compiled.name, &crds)?;
        }
        let file = format!("{}.wasm", compiled.name);
        self.replace(&file, &component).with_context(|| format!("could not write {file}"))?;
        Ok(file)
    }

    /// The saves from now on that call for a build.
    pub fn source_changes(&self) -> FileChanges {
        let language = self.language;
        FileChanges::from_now(&self.dir, move |path| language.is_source(path))
    }

    /// By rename, so that a host never reads half of it.
    fn replace(&self, file: &str, content: &[u8]) -> anyhow::Result<()> {
        let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(&self.dir)?;
        draft.write_all(content)?;
        draft.persist(self.dir.join(file))?;
        Ok(())
    }
}
