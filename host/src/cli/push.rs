//! `pintle push`: uploads a package, a component or an archive, and prints the reference that pins it.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use pintle_manager::source;
use pintle_registry::{Artifact, Login, Reference, Registries};
use pintle_wasm::MAX_COMPONENT_BYTES;

use super::{
    progress,
    stdout::{print, say},
};
use crate::package::{self, Package};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle push greeter registry.example.com/team/greeter:v1
  pintle push greeter.wasm localhost:5000/greeter:v1 --plain-http-registry localhost:5000")]
pub struct Args {
    /// A plugin's folder, which becomes a package; a component or a core module; or an OCI archive, named *.tar
    #[arg(value_name = "DIR|FILE")]
    path: PathBuf,

    /// Where to put it, as REGISTRY/REPOSITORY:TAG
    reference: Reference,

    /// Log in as this user [default: as `docker push` would]
    #[arg(long, value_name = "NAME", requires = "password_stdin")]
    username: Option<String>,

    /// Read that user's password from standard input
    #[arg(long, requires = "username")]
    password_stdin: bool,

    #[command(flatten)]
    registries: Registries,
}

pub async fn run(Args { path, reference, username, registries, .. }: Args) -> anyhow::Result<()> {
    ensure!(reference.digest().is_none(), "give a tag to push to; the digest follows from the content");
    let artifact = read(&path).with_context(|| format!("cannot push {}", path.display()))?;
    let password = || io::read_to_string(io::stdin()).context("cannot read the password");
    let login = username.map(|name| anyhow::Ok(Login::Basic(name, password()?.trim_end_matches(['\r', '\n']).into())));
    upload(&registries, &reference, login.transpose()?, &artifact).await?;
    print(&format!("{reference}@{}\n", artifact.manifest.digest))
}

fn read(path: &Path) -> anyhow::Result<Artifact> {
    if path.is_dir() {
        return Ok(Package::read(path)?.artifact);
    }
    if package::is_archive(path) {
        let artifact = package::read_archive(path)?;
        return Ok(if artifact.manifest.is_package() { Package::open(artifact)?.artifact } else { artifact });
    }
    let file = source::read_file(path, MAX_COMPONENT_BYTES)?;
    Artifact::of_component(pintle_wasm::componentize(&file)?.into_owned().into())
}

pub(super) async fn upload(
    registries: &Registries,
    reference: &Reference,
    login: Option<Login>,
    artifact: &Artifact,
) -> anyhow::Result<()> {
    let repository = registries.open_for_user(reference.clone(), login).await?;
    let pushed = progress::during("Uploading", repository.push(artifact)).await;
    pushed.with_context(|| format!("cannot push to {reference}"))?;
    for layer in artifact.manifest.layers().iter().filter(|layer| layer.is_component()) {
        let name =
            Some(layer.title()).filter(|name| !name.is_empty()).map(|name| format!("{name}, ")).unwrap_or_default();
        say(&format!("Pushed the component {name}{}", layer.digest));
    }
    Ok(())
}
