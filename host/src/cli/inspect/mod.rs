//! `pintle inspect`: what a component is, and what it needs.

mod manifest;
mod text;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use pintle_core::manifest::{ArtifactRef, ComponentSource, validate_name};
use pintle_manager::source;
use pintle_registry::{Reference, Registries, reference_in};
use pintle_wasm::Wasm;
use serde_json::{Value, json};

use super::{progress, pull::Pulled, resources::local_sandbox, stdout::print};
use crate::printable;
use crate::workbench::{
    crds,
    inspect::{Setting, inspect},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle inspect namespace.wasm
  pintle inspect greeter.wasm --config '{salutation: Hello}' -o yaml > controller.yaml
  pintle inspect registry.example.com/team/greeter:v1 -o json")]
pub struct Args {
    /// A component's file, or REGISTRY/REPOSITORY:TAG
    #[arg(value_name = "FILE|REF", value_hint = clap::ValueHint::FilePath)]
    component: String,

    /// The plugin's config, in YAML or JSON. What it watches may depend on it [default: none]
    #[arg(long, value_name = "YAML", value_parser = parse_config)]
    config: Option<Value>,

    /// The controller's name [default: that of the file or repository]
    #[arg(long)]
    name: Option<String>,

    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,

    #[command(flatten)]
    registries: Registries,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Output {
    /// For people
    Text,
    /// For programs
    Json,
    /// A manifest to keep beside the component. For a predicate, its entry in one
    Yaml,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let subject = &args.component;
    let found = match reference_in(subject) {
        Some(reference) => Found::in_registry(subject, reference, &args.registries).await,
        None => Found::in_file(Path::new(subject)),
    };
    let Found { wasm, source, stem, dir } = found.with_context(|| format!("cannot read {subject}"))?;
    let name = args.name.unwrap_or_else(|| stem.to_lowercase().replace('_', "-"));

    let crds: Vec<_> = dir.iter().flat_map(|dir| crds::read(dir)).flatten().collect();
    let no_config = json!({});
    let setting = Setting {
        name: &name,
        config: args.config.as_ref().unwrap_or(&no_config),
        limits: Default::default(),
        crds: &crds,
    };
    let sandbox = local_sandbox()?;
    let inspection = progress::during("Compiling the component", inspect(&sandbox, &wasm, setting)).await;
    let inspection = inspection.with_context(|| format!("cannot inspect {subject}"))?;

    // Someone who has given no config yet is still owed the schema.
    match &inspection.config_error {
        Some(cause) if args.config.is_some() => bail!("{subject} refuses that config: {cause}"),
        Some(cause) if args.output == Output::Yaml => bail!("{subject} needs a --config: {cause}"),
        _ => {}
    }
    print(&match args.output {
        Output::Text => text::of(&inspection)?,
        Output::Json => printable::json(&serde_json::to_string_pretty(&inspection)?) + "\n",
        Output::Yaml if inspection.is_controller => {
            validate_name(&name).context("give the controller another --name")?;
            manifest::of_controller(&inspection, &name, source, args.config)?
        }
        Output::Yaml => manifest::of_predicate(source, args.config)?,
    })
}

fn parse_config(text: &str) -> anyhow::Result<Value> {
    let documents = source::parse_documents(Path::new("the config"), text)?;
    match <[Value; 1]>::try_from(documents) {
        Ok([config @ Value::Object(_)]) => Ok(config),
        _ => bail!("it must be one map, such as '{{label: tier}}'"),
    }
}

struct Found {
    wasm: Wasm,
    /// As a manifest would name it.
    source: ComponentSource,
    stem: String,
    /// Where its `crds` may be.
    dir: Option<PathBuf>,
}

impl Found {
    fn in_file(path: &Path) -> anyhow::Result<Self> {
        ensure!(path.metadata()?.is_file(), "it is not a regular file");
        Ok(Self {
            wasm: Wasm::new(fs::read(path)?.into()),
            source: ComponentSource::File(path.file_name().unwrap_or_default().into()),
            stem: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            dir: path.parent().map(Into::into),
        })
    }

    async fn in_registry(given: &str, reference: Reference, registries: &Registries) -> anyhow::Result<Self> {
        let stem = reference.repository().rsplit('/').next().unwrap_or_default().into();
        let artifact = ArtifactRef::new(given);
        let wasm = progress::during("Pulling the component", Pulled::from(registries, &artifact)).await?.wasm;
        Ok(Self { wasm, source: ComponentSource::Oci(artifact), stem, dir: None })
    }
}
