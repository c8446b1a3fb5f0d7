//! Writes the files of a new project.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use include_dir::Dir;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    /// Decides which events are worth waking a reconciler for
    Predicate,
    /// Reconciles a custom resource
    Controller,
}

/// A project that is being written. Paths are relative to it.
pub struct Scaffold<'a> {
    pub name: &'a str,
    pub main_file: &'a str,
    pub test_command: &'a str,
}

impl Scaffold<'_> {
    pub fn file(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
        let path = PathBuf::from(self.name).join(path);
        let written = fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, content));
        written.with_context(|| format!("could not write {}", path.display()))
    }

    /// A file in which `{{name}}`, `{{main}}` and `{{test}}` are filled in.
    pub fn template(&self, path: impl AsRef<Path>, template: &str) -> anyhow::Result<()> {
        let text = template.replace("{{name}}", self.name).replace("{{main}}", self.main_file);
        self.file(path, text.replace("{{test}}", self.test_command))
    }

    /// All that is in an embedded folder, as it is.
    pub fn tree(&self, path: &str, tree: &Dir) -> anyhow::Result<()> {
        tree.files().try_for_each(|file| self.file(Path::new(path).join(file.path()), file.contents()))?;
        tree.dirs().try_for_each(|dir| self.tree(path, dir))
    }
}
