//! `pintle crd`: the CustomResourceDefinition of `Controller`.

use anyhow::Context;
use pintle_core::manifest;

use super::stdout::print;

pub fn run() -> anyhow::Result<()> {
    print(&serde_saphyr::to_string(&manifest::crd()).context("could not write YAML")?)
}
