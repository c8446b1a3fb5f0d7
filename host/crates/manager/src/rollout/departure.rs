//! Keeps a controller whose manifest is going, for as long as a CRD needs its converter. It does nothing else by then.

use std::sync::Arc;

use pintle_core::{ControllerId, Object, manifest::Spec, status::Problem};
use pintle_runtime::rollout::{DesiredState, ManifestRevision};

use crate::{registered::has_converter_finalizer, services::Services};

/// Why a controller must outlast its manifest. `converts` tells whether its last version had converters.
pub fn hold(services: &Services, id: &ControllerId, converts: bool) -> Option<Problem> {
    let registered = services.registered();
    match registered.is_known {
        _ if id.is_tenant() || services.setup.exemptions.is_none() => None,
        true => registered.hold_on(&id.name, |_| true),
        false => converts.then(|| registered.waiting(&id.name, "that it no longer converts")),
    }
}

/// The same for an object that is being deleted, and that only the leader can let go.
pub fn hold_of_object(services: &Services, id: &ControllerId, object: &Object) -> Option<Problem> {
    let is_held = object.is_deleting() && has_converter_finalizer(object);
    let waiting = || services.registered().waiting(&id.name, "that it no longer converts");
    is_held.then(|| hold(services, id, true).unwrap_or_else(waiting))
}

/// The last good version goes on, suspended, and asks for none of its webhooks.
pub fn departing(desired: DesiredState, last: Option<&Spec>, problem: Problem) -> DesiredState {
    let idle =
        |spec: &Spec| Arc::new(Spec { suspend: true, admission: Vec::new(), conversion: Vec::new(), ..spec.clone() });
    DesiredState {
        revision: ManifestRevision { spec: Err(problem), restriction: last.map(idle), ..desired.revision },
        ..desired
    }
}
