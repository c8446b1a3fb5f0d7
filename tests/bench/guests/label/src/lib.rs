//! Passes an update only if one label changed.

use pintle_sdk::prelude::*;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    label: String,
}

#[predicate]
fn accept(event: &Event, config: &Config) -> bool {
    let Event::Update { old, new } = event else { return true };
    old.label(&config.label) != new.label(&config.label)
}
