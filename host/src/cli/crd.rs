//! `pintle crd`: the CustomResourceDefinition of `Controller`.

use anyhow::Context;
use pintle_core::manifest;

pub fn run() -> anyhow::Result<()> {
    super::print(&serde_saphyr::to_string(&manifest::crd()).context("could not write YAML")?)
}
