//! Passes creates and deletes, and those updates that change one label.

use pintle_sdk::prelude::*;
use serde::Deserialize;

/// The predicate's `config` in the manifest.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    label: String,
}

const CONFIG_SCHEMA: &str = r#"{
    "type": "object",
    "required": ["label"],
    "properties": {
        "label": {"description": "The label whose changes pass.", "type": "string"}
    }
}"#;

#[predicate(schema = CONFIG_SCHEMA)]
fn accept(event: &Event, config: &Config) -> bool {
    match event {
        Event::Update { old, new } => old.label(&config.label) != new.label(&config.label),
        // Each start and swap shows every object as a create. Drop those, and nothing reconciles.
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use pintle_sdk::serde_json::json;
    use pintle_sdk::testing::object;

    use super::*;

    fn namespace(tier: &str) -> Object {
        let metadata = json!({"name": "shop", "labels": {"tier": tier}});
        object(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
    }

    fn passes(event: Event) -> bool {
        let label = "tier".into();
        accept(&event, &Config { label })
    }

    #[test]
    fn a_create_passes() {
        assert!(passes(Event::Create {
            object: namespace("web"),
            initial_list: true,
        }));
    }

    #[test]
    fn an_update_passes_only_if_it_changes_the_label() {
        let update = |old, new| Event::Update {
            old: namespace(old),
            new: namespace(new),
        };
        assert!(passes(update("web", "data")));
        assert!(!passes(update("web", "web")));
    }
}
