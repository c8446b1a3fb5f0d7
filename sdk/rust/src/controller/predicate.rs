//! A controller's own predicates: the host's built-in ones, and closures.

use std::rc::Rc;

use serde_json::{Value, json};

use super::{Callbacks, register};
use crate::model::{Error, Event, Result, Selector};

pub(super) type Accept = Rc<dyn Fn(&Event) -> Result<bool>>;

/// What a predicate returns: `bool`, or `Result<bool>`, whose error lets the event through.
pub trait Verdict {
    fn into_result(self) -> Result<bool>;
}

impl Verdict for bool {
    fn into_result(self) -> Result<bool> {
        Ok(self)
    }
}

impl Verdict for Result<bool> {
    fn into_result(self) -> Result<bool> {
        self
    }
}

/// Decides which events are worth waking for. It hides nothing from reads.
///
/// The built-in ones run in the host, and cost no call into the plugin.
#[derive(Clone)]
#[must_use]
pub struct Predicate(Rule);

#[derive(Clone)]
enum Rule {
    Changed(&'static str),
    Labels(Selector),
    Combined(&'static str, Vec<Predicate>),
    Custom(String, Accept),
}

impl Predicate {
    /// A closure. The name stands for it in metrics.
    pub fn new<V: Verdict>(name: &str, accept: impl Fn(&Event) -> V + 'static) -> Self {
        Self(Rule::Custom(name.into(), Rc::new(move |event| accept(event).into_result())))
    }

    /// Stops updates that leave the generation as it was. Kinds that keep none pass.
    pub fn generation_changed() -> Self {
        Self(Rule::Changed("generation-changed"))
    }

    pub fn resource_version_changed() -> Self {
        Self(Rule::Changed("resource-version-changed"))
    }

    pub fn labels_changed() -> Self {
        Self(Rule::Changed("labels-changed"))
    }

    pub fn annotations_changed() -> Self {
        Self(Rule::Changed("annotations-changed"))
    }

    /// Passes if the old or the new object matches.
    pub fn label_selector(selector: &Selector) -> Self {
        Self(Rule::Labels(selector.clone()))
    }

    /// Passes what all of these built-in predicates do.
    pub fn all(of: impl IntoIterator<Item = Predicate>) -> Self {
        Self(Rule::Combined("all", of.into_iter().collect()))
    }

    /// Passes what any of these built-in predicates does.
    pub fn any(of: impl IntoIterator<Item = Predicate>) -> Self {
        Self(Rule::Combined("any", of.into_iter().collect()))
    }

    /// Passes what none of these built-in predicates does.
    pub fn none(of: impl IntoIterator<Item = Predicate>) -> Self {
        Self(Rule::Combined("not", of.into_iter().collect()))
    }

    pub(super) fn describe(&self, callbacks: &mut Callbacks) -> Result<Value> {
        match &self.0 {
            Rule::Custom(name, accept) => {
                Ok(json!({ "callback": register(&mut callbacks.predicates, name, accept.clone()) }))
            }
            _ => self.describe_builtin(),
        }
    }

    fn describe_builtin(&self) -> Result<Value> {
        Ok(match &self.0 {
            Rule::Changed(name) => json!({ "builtin": name }),
            Rule::Labels(selector) => {
                json!({ "builtin": "label-selector", "config": { "selector": selector.to_string() } })
            }
            Rule::Combined(name, of) => {
                let of: Value = of.iter().map(Self::describe_builtin).collect::<Result<_>>()?;
                json!({ "builtin": name, "config": { "of": of } })
            }
            Rule::Custom(name, _) => {
                let message = format!("all, any and none take only built-in predicates, not {name:?}");
                return Err(Error::new("InvalidController", message));
            }
        })
    }
}
