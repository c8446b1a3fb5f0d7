//! `pintle diff`: what a candidate would change, were it swapped in now.

pub(super) mod candidate;
mod text;

use std::process::ExitCode;

use anyhow::Context;
use pintle_manager::debug::{
    admin::actions::{CANDIDATE_TYPE, DIFF_PATH, DiffOrder},
    diff::report::DiffReport,
};
use pintle_registry::Registries;
use reqwest::{Method, header::CONTENT_TYPE};

use self::candidate::LocalCandidate;
pub(super) use self::text::Detail;
use super::{remote::AdminArgs, status::Output, stdout::print};
use crate::printable;

const AFTER_HELP: &str = "\
Exits with 0 if nothing would change, 1 if something would or might, and 2 on any error.

Examples:
  pintle diff namespace --candidate ./namespace.wasm
  pintle diff namespace --candidate registry.example.com/team/namespace:v2
  pintle diff namespace --candidate controller.yaml -o json";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The running controller
    name: String,

    /// A component, an OCI reference, or a manifest, which also brings its config and predicates
    #[arg(long, value_name = "FILE|REF|MANIFEST")]
    candidate: String,

    /// List every entry, instead of one example of those that are alike
    #[arg(long)]
    all: bool,

    /// Do not mask Secrets' values
    #[arg(long)]
    show_secrets: bool,

    /// How to print it. JSON has every detail
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,

    #[command(flatten)]
    admin: AdminArgs,

    #[command(flatten)]
    registries: Registries,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { name, candidate, all, show_secrets, output, admin, registries } = args;
    let detail = if all { Detail::All } else { Detail::Grouped };
    let candidate = candidate::read(&candidate, &name, &registries).await.context("cannot read the candidate")?;
    Ok(u8::from(show(&admin, name, candidate, show_secrets, output, detail).await?).into())
}

/// Tells whether anything would or might change.
pub(super) async fn show(
    admin: &AdminArgs,
    name: String,
    candidate: LocalCandidate,
    show_secrets: bool,
    output: Output,
    detail: Detail,
) -> anyhow::Result<bool> {
    let LocalCandidate { spec, file_name, components, evidence } = candidate;
    let sizes = components.iter().map(|bytes| bytes.as_ref().map(|bytes| bytes.len())).collect();
    let mut body = serde_json::to_vec(&DiffOrder { controller: name, spec, file_name, sizes, evidence, show_secrets })?;
    body.push(b'\n');
    components.into_iter().flatten().for_each(|bytes| body.extend_from_slice(&bytes));

    let host = admin.connect().await?;
    let request = host.request(Method::POST, DIFF_PATH).header(CONTENT_TYPE, CANDIDATE_TYPE).body(body);
    let json = host.send(request).await?;
    let report: DiffReport = serde_json::from_str(&json)
        .with_context(|| format!("what answers at {} is not a Pintle host", host.place()))?;
    print(&match output {
        Output::Text => text::describe(&report, detail),
        Output::Json => printable::json(&json) + "\n",
    })?;
    Ok(report.differs)
}
