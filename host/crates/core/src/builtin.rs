//! The predicates that need no component.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Event, LabelSelector, Object};

pub const NAMES: [&str; 8] = [
    "generation-changed",
    "resource-version-changed",
    "labels-changed",
    "annotations-changed",
    "label-selector",
    "all",
    "any",
    "not",
];

#[derive(Clone, Debug)]
pub enum Builtin {
    GenerationChanged,
    ResourceVersionChanged,
    LabelsChanged,
    AnnotationsChanged,
    LabelSelector(LabelSelector),
    All(Vec<Builtin>),
    Any(Vec<Builtin>),
    /// Passes what none of these does.
    Not(Vec<Builtin>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoConfig {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SelectorConfig {
    selector: LabelSelector,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OperandsConfig {
    of: Vec<Operand>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Operand {
    builtin: String,
    #[serde(default)]
    config: Value,
}

impl Builtin {
    /// A null `config` is an empty one.
    pub fn new(name: &str, config: &Value) -> Result<Self, String> {
        let plain = |builtin| read::<NoConfig>(name, config).map(|_| builtin);
        let operands = || -> Result<Vec<Self>, String> {
            let OperandsConfig { of } = read(name, config)?;
            of.iter().map(|operand| Self::new(&operand.builtin, &operand.config)).collect()
        };
        match name {
            "generation-changed" => plain(Self::GenerationChanged),
            "resource-version-changed" => plain(Self::ResourceVersionChanged),
            "labels-changed" => plain(Self::LabelsChanged),
            "annotations-changed" => plain(Self::AnnotationsChanged),
            "label-selector" => read(name, config).map(|SelectorConfig { selector }| Self::LabelSelector(selector)),
            "all" => operands().map(Self::All),
            "any" => operands().map(Self::Any),
            "not" => operands().map(Self::Not),
            _ => Err(format!("there is no built-in predicate {name:?}; there are {}", NAMES.join(", "))),
        }
    }

    pub fn accepts(&self, event: &Event) -> bool {
        let unless_update = |changed: fn(&Object, &Object) -> bool| match event {
            Event::Update { old, new } => changed(old, new),
            _ => true,
        };
        match self {
            Self::GenerationChanged => {
                unless_update(|old, new| new.generation() == 0 || old.generation() != new.generation())
            }
            Self::ResourceVersionChanged => unless_update(|old, new| old.resource_version() != new.resource_version()),
            Self::LabelsChanged => unless_update(|old, new| old.labels().ne(new.labels())),
            Self::AnnotationsChanged => {
                unless_update(|old, new| old.details().annotations != new.details().annotations)
            }
            Self::LabelSelector(selector) => event.versions().any(|object| selector.matches(|key| object.label(key))),
            Self::All(operands) => operands.iter().all(|operand| operand.accepts(event)),
            Self::Any(operands) => operands.iter().any(|operand| operand.accepts(event)),
            Self::Not(operands) => !operands.iter().any(|operand| operand.accepts(event)),
        }
    }
}

fn read<T: DeserializeOwned>(name: &str, config: &Value) -> Result<T, String> {
    let empty = Value::Object(serde_json::Map::new());
    T::deserialize(if config.is_null() { &empty } else { config }).map_err(|error| format!("config of {name}: {error}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples;

    fn accepts(name: &str, config: Value, old: Value, new: Value) -> bool {
        let [old, new] = [old, new].map(|metadata| samples::config_map(json!({"metadata": metadata})));
        Builtin::new(name, &config).unwrap().accepts(&Event::Update { old, new })
    }

    #[test]
    fn generation_changed_passes_kinds_without_a_generation() {
        assert!(accepts("generation-changed", Value::Null, json!({}), json!({})));
        assert!(!accepts("generation-changed", Value::Null, json!({"generation": 1}), json!({"generation": 1})));
    }

    #[test]
    fn label_selector_passes_an_object_that_leaves_it() {
        assert!(accepts("label-selector", json!({"selector": "a"}), json!({"labels": {"a": ""}}), json!({})));
        assert!(!accepts("label-selector", json!({"selector": "a"}), json!({}), json!({})));
    }

    #[test]
    fn combinators_nest() {
        let either = json!({"of": [{"builtin": "labels-changed"}, {"builtin": "annotations-changed"}]});
        let annotate = |name, config| accepts(name, config, json!({}), json!({"annotations": {"a": "b"}}));
        assert!(annotate("any", either.clone()));
        assert!(!annotate("all", either.clone()));
        assert!(annotate("not", json!({"of": [{"builtin": "all", "config": either}]})));
    }

    #[test]
    fn a_config_that_would_be_ignored_is_refused() {
        let error = Builtin::new("labels-changed", &json!({"label": "a"})).unwrap_err();
        assert!(error.contains("unknown field `label`"), "{error}");
    }
}
