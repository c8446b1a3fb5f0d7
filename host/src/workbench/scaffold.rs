//! Makes the folder of a new project.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use include_dir::Dir;
use pintle_core::manifest::validate_name;

use super::{Language, stand_in};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    /// Decides which events are worth waking a reconciler for
    Predicate,
    /// Reconciles a custom resource
    Controller,
}

/// Makes the folder `name` in the current one. After a failure nothing of it is left.
pub fn create(name: &str, kind: Kind, language: &'static dyn Language) -> anyhow::Result<()> {
    // It must serve as the name of a controller, a file, and a package in each language.
    ensure!(
        validate_name(name).is_ok() && name.starts_with(char::is_alphabetic) && !name.contains('.'),
        "{name:?} cannot name a plugin: use up to 63 lower-case letters and digits, with `-` between them, \
         and start with a letter"
    );
    ensure!(!name.starts_with("pintle-sdk"), "{name:?} cannot name a plugin: such names are the SDK's");
    match fs::create_dir(name) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{name} exists already: remove it, or choose another name")
        }
        made => made.with_context(|| format!("could not make the folder {name}"))?,
    }
    Scaffold { name, language }.write_all(kind).inspect_err(|_| drop(fs::remove_dir_all(name)))
}

/// A project that is being written. Paths are relative to it.
pub struct Scaffold<'a> {
    name: &'a str,
    language: &'static dyn Language,
}

impl Scaffold<'_> {
    pub fn file(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
        let path = PathBuf::from(self.name).join(path);
        let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, content));
        written.with_context(|| format!("could not write {}", path.display()))
    }

    /// A file in which `{{name}}`, `{{main}}` and `{{test}}` are filled in.
    pub fn template(&self, path: impl AsRef<Path>, template: &str) -> anyhow::Result<()> {
        let text = template.replace("{{name}}", self.name).replace("{{main}}", self.language.main_file());
        self.file(path, text.replace("{{test}}", self.language.test_command()))
    }

    /// All that is in an embedded folder, as it is.
    pub fn tree(&self, path: &str, tree: &Dir) -> anyhow::Result<()> {
        tree.files().try_for_each(|file| self.file(Path::new(path).join(file.path()), file.contents()))?;
        tree.dirs().try_for_each(|dir| self.tree(path, dir))
    }

    fn write_all(&self, kind: Kind) -> anyhow::Result<()> {
        match kind {
            Kind::Predicate => {
                self.template("README.md", include_str!("templates/predicate/README.md"))?;
                self.template("controller.yaml", include_str!("templates/predicate/controller.yaml"))?;
                self.file(stand_in::FILE, stand_in::component()?)?;
            }
            Kind::Controller => {
                self.template("README.md", include_str!("templates/controller/README.md"))?;
                self.template("controller.yaml", include_str!("templates/controller/controller.yaml"))?;
                self.file("crds/greetings.yaml", include_str!("templates/controller/crds/greetings.yaml"))?;
                self.file("example/greeting.yaml", include_str!("templates/controller/example/greeting.yaml"))?;
            }
        }
        self.language.scaffold(kind, self)
    }
}
