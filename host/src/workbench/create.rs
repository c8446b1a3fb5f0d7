//! Makes the folder of a new project.

use std::{fs, io};

use anyhow::{Context, bail, ensure};
use pintle_core::manifest::validate_name;

use super::{
    Language,
    scaffold::{Kind, Scaffold},
    stand_in,
};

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
    let project = Scaffold { name, main_file: language.main_file(), test_command: language.test_command() };
    write_all(&project, kind, language).inspect_err(|_| drop(fs::remove_dir_all(name)))
}

fn write_all(project: &Scaffold, kind: Kind, language: &dyn Language) -> anyhow::Result<()> {
    match kind {
        Kind::Predicate => {
            project.template("README.md", include_str!("templates/predicate/README.md"))?;
            project.template("controller.yaml", include_str!("templates/predicate/controller.yaml"))?;
            project.file(stand_in::FILE, stand_in::component()?)?;
        }
        Kind::Controller => {
            project.template("README.md", include_str!("templates/controller/README.md"))?;
            project.template("controller.yaml", include_str!("templates/controller/controller.yaml"))?;
            project.file("crds/greetings.yaml", include_str!("templates/controller/crds/greetings.yaml"))?;
            project.file("example/greeting.yaml", include_str!("templates/controller/example/greeting.yaml"))?;
        }
    }
    language.scaffold(kind, project)
}
