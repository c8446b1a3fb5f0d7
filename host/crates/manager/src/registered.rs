//! Which of the host's webhooks the API server has been told of. `webhook` keeps this current, and the layers below read it.

use std::collections::{BTreeMap, BTreeSet};

use pintle_core::{
    Object,
    status::{Problem, reason},
};
use pintle_runtime::hooks::conversion::Definition;
use smol_str::SmolStr;

/// Keeps a Controller object for as long as a CRD needs its converter.
pub const CONVERTER_FINALIZER: &str = "pintle.dev/converter";

#[derive(Clone, Default, PartialEq)]
pub struct Registered {
    /// False until the server has answered.
    pub is_known: bool,
    /// The ID of each controller's admission hooks.
    pub offers: BTreeMap<SmolStr, SmolStr>,
    /// By the CRD's name.
    pub conversions: BTreeMap<SmolStr, Conversion>,
    /// Those of them that are in force, and that the API servers have had time to notice.
    pub settled: BTreeSet<SmolStr>,
    /// Why nothing can be registered.
    pub trouble: Option<Problem>,
    /// Why one controller's hooks cannot. Only the leader knows.
    pub obstacles: BTreeMap<SmolStr, Problem>,
    /// What is registered, and this replica cannot serve.
    pub shortfall: Option<String>,
    /// Whether this replica has told the leader of itself, and has a certificate if it needs one.
    pub has_joined: bool,
}

/// A CRD that is marked for one of the host's controllers.
#[derive(Clone, PartialEq)]
pub struct Conversion {
    pub controller: SmolStr,
    pub definition: Definition,
    /// False if someone has pointed its `spec.conversion` elsewhere.
    pub is_in_force: bool,
}

impl Registered {
    pub fn conversions_by<'a>(&'a self, controller: &'a str) -> impl Iterator<Item = (&'a SmolStr, &'a Conversion)> {
        self.conversions.iter().filter(move |(_, conversion)| conversion.controller == controller)
    }

    /// Why something that the controller wants is not registered yet.
    pub fn waiting(&self, controller: &str, what: &str) -> Problem {
        let known = self.obstacles.get(controller).or(self.trouble.as_ref()).cloned();
        known
            .unwrap_or_else(|| Problem::new(reason::REGISTERING, format_args!("the leader has yet to register {what}")))
    }

    /// Why the controller cannot stop converting the CRDs that `leaving` picks.
    pub fn hold_on(&self, controller: &str, leaving: impl Fn(&SmolStr) -> bool) -> Option<Problem> {
        let held = self.conversions_by(controller).filter(|(crd, _)| leaving(crd));
        let (crd, conversion) = held.max_by_key(|(_, conversion)| conversion.definition.versions.len())?;
        Some(match conversion.definition.versions.len() {
            0 | 1 => self.waiting(controller, &format!("that it no longer converts {crd}")),
            _ => Problem::new(reason::CONVERTER_NEEDED, still_needed(crd, &conversion.definition)),
        })
    }
}

pub fn has_converter_finalizer(controller: &Object) -> bool {
    controller.details().finalizers.iter().any(|it| it == CONVERTER_FINALIZER)
}

pub fn still_needed(crd: &str, definition: &Definition) -> String {
    let versions = Vec::from_iter(definition.versions.iter().map(SmolStr::as_str)).join(", ");
    format!(
        "the objects of {crd} still need their converter, since the CRD serves or stores the versions {versions}; \
         leave it one version, also in status.storedVersions, or delete the objects"
    )
}
