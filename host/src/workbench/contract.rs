//! Tells a core module's readers which of the contract's worlds it has, as wit-bindgen would.

use anyhow::anyhow;
use wit_component::StringEncoding;
use wit_parser::{Resolve, SourceMap};

/// The contract, which each SDK generates its bindings from.
pub static WIT: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/wit");

/// Besides those of the contract.
const OWN_WORLDS: &str = "
    world stand-in { import runtime; export controller; }
    world whole-program { include operator-plugin; export metrics; export environment; }
";

pub fn embed(module: &mut Vec<u8>, world: &str) -> anyhow::Result<()> {
    let mut sources = SourceMap::new();
    for file in WIT.files().filter(|file| file.path().extension().is_some_and(|it| it == "wit")) {
        sources.push(file.path(), file.contents_utf8().unwrap_or_default());
    }
    sources.push_str("own-worlds.wit", OWN_WORLDS);
    let mut resolve = Resolve::new();
    let package = resolve.push_group(sources.parse().map_err(|(_, error)| anyhow!("{error}"))?)?;
    let world = resolve.select_world(&[package], Some(world))?;
    wit_component::embed_component_metadata(module, &resolve, world, StringEncoding::UTF8)
}
