//! `pintle push`: uploads a component, and prints the reference that pins it.

use std::{fs, io, path::PathBuf};

use anyhow::{Context, ensure};
use oci_client::Reference;
use pintle_core::Digest;
use pintle_manager::source::{self, Login, Registries};

use super::{progress, stdout::print};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle push greeter.wasm registry.example.com/team/greeter:v1
  pintle push greeter.wasm localhost:5000/greeter:v1 --plain-http-registry localhost:5000")]
pub struct Args {
    /// The component. A core module is wrapped as one first
    file: PathBuf,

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

pub async fn run(Args { file, reference, username, registries, .. }: Args) -> anyhow::Result<()> {
    ensure!(reference.digest().is_none(), "give a tag to push to; the digest follows from the content");
    let read = || anyhow::Ok(pintle_wasm::componentize(&fs::read(&file)?)?.into_owned());
    let component = read().with_context(|| format!("cannot push {}", file.display()))?;
    let login = match username {
        Some(username) => {
            let password = io::read_to_string(io::stdin()).context("cannot read the password")?;
            Login::Basic(username, password.trim_end_matches(['\r', '\n']).into())
        }
        None => source::docker_login(&reference)?,
    };

    let component_digest = Digest::of(&component);
    let repository = registries.open(reference.clone(), login).await?;
    let pushed = progress::during("Uploading the component", repository.push(component)).await;
    let digest = pushed.with_context(|| format!("cannot push to {reference}"))?;
    crate::stderr::write(&format!("Pushed the component {component_digest}\n"));
    print(&format!("{reference}@{digest}\n"))
}
