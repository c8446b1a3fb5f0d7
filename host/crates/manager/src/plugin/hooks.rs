//! One version's webhooks. They have instances and turns of their own, so that no reconcile holds one up.

use std::sync::Arc;

use pintle_core::{HookRole, description::Description, manifest::Spec, marks, status::Problem};
use pintle_runtime::hooks::registration::Offer;
use pintle_wasm::{Code, Guest};
use smol_str::SmolStr;
use tokio::sync::Semaphore;

use super::sources::WarmSources;

/// Of admission, and as many of conversion, since a hook's live read may wait for a converter.
const CALLS_AT_ONCE: usize = 8;

pub(crate) struct Admitter {
    pub guest: Arc<Guest>,
    pub turns: Semaphore,
    pub offer: Offer,
    /// The caches that its hooks have read. No subscription holds them, and the next request must find them warm.
    pub sources: WarmSources,
}

/// It is apart from its version, which it may outlast. See [`super::serving::Converters`].
pub(crate) struct Converter {
    /// Equal for the same code and config.
    pub id: SmolStr,
    pub guest: Arc<Guest>,
    pub turns: Semaphore,
    pub description: Arc<Description>,
    /// By name.
    pub crds: Vec<SmolStr>,
}

impl Admitter {
    pub(super) fn new(spec: &Spec, description: &Description, guest: &Guest) -> Option<Self> {
        let offer = Offer::new(&spec.admission, &description.hooks)?;
        Some(Self {
            guest: guest.sibling().into(),
            turns: Semaphore::new(CALLS_AT_ONCE),
            offer,
            sources: WarmSources::default(),
        })
    }
}

impl Converter {
    pub(super) fn new(spec: &Spec, description: &Arc<Description>, guest: &Guest) -> Option<Arc<Self>> {
        let (description, crds, turns) = (description.clone(), spec.conversion.clone(), Semaphore::new(CALLS_AT_ONCE));
        let id = || marks::digest(&format!("{} {}", guest.code().digest(), spec.config))[..12].into();
        (!crds.is_empty()).then(|| Arc::new(Self { id: id(), guest: guest.sibling().into(), turns, description, crds }))
    }

    /// One that takes no turn from the API server's requests, and does not count as loaded.
    pub fn copy(&self) -> Arc<Self> {
        let (id, description, crds) = (self.id.clone(), self.description.clone(), self.crds.clone());
        Arc::new(Self { id, guest: self.guest.sibling().into(), turns: Semaphore::new(1), description, crds })
    }
}

/// A build that has lost its hooks must not replace one that enforces something.
pub(super) fn check(spec: &Spec, description: &Description, code: &Code, is_served: bool) -> Result<(), Problem> {
    let refuse = |message: &dyn std::fmt::Display| Err(Problem::new("MissingHook", message));
    if let Some(hook) = description.hooks.iter().find(|hook| !code.can(hook.role)) {
        return refuse(&format_args!(
            "it describes a hook to {hook}, but the component does not export that interface"
        ));
    }
    if !spec.admission.is_empty() && description.hooks.iter().all(|hook| hook.role == HookRole::Convert) {
        return refuse(&"the manifest has spec.admission, but the plugin has no hook to validate or mutate");
    }
    let converts = |crd: &str| {
        let group = crd.split_once('.').unwrap_or_default().1;
        description.hooks_to(HookRole::Convert).any(|hook| hook.kind.group == group)
    };
    if let Some(crd) = spec.conversion.iter().find(|crd| !converts(crd)) {
        return refuse(&format_args!("spec.conversion names {crd}, but the plugin has no converter for it"));
    }
    match is_served || (spec.admission.is_empty() && spec.conversion.is_empty()) {
        true => Ok(()),
        false => Err(Problem::new(
            "NoWebhookServer",
            "it has webhooks, and this host serves none: give the host --webhook-url or --webhook-service, \
             or set the chart's webhooks.enabled",
        )),
    }
}
