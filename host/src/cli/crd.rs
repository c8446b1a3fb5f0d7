//! `pintle crd`: the CustomResourceDefinition of `Controller`.

use crate::source;

pub fn run() -> anyhow::Result<()> {
    super::print(source::CRD)
}
