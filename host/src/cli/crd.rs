//! `pintle crd`: the CustomResourceDefinition of `Controller`.

use pintle_manager::source;

pub fn run() -> anyhow::Result<()> {
    super::print(source::CRD)
}
