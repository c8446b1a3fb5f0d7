//! Decides which objects get a rollout on this host, and what each is asked for.

use std::{collections::BTreeMap, sync::Arc};

use pintle_core::{
    ControllerId, pointer,
    status::{Problem, reason},
};
use pintle_runtime::{
    rollout::{Claim, DesiredState, ResolvedVersion},
    tenants::{Admission, Applicant, Caps},
};

use super::vouchers::Seals;
use crate::{
    services::Services,
    source::{ControllerObject, Objects},
};

/// The error is why an object gets no rollout.
pub type AdmissionResult = (Arc<ControllerObject>, Result<DesiredState, Problem>);

/// `running` gives the version of a controller that serves on this host.
pub fn admit(
    services: &Services,
    objects: &Objects,
    seals: &Seals,
    running: impl Fn(&ControllerId) -> Option<ResolvedVersion>,
) -> Vec<AdmissionResult> {
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for object in objects.values() {
        let mut desired = object.desired(&seals.screen(object));
        if let Claim::Theirs(holder) = Claim::of(&object.status, &services.setup.installation) {
            (desired.revision.spec, desired.last_good) = (Err(run_by(holder)), None);
        }
        by_namespace.entry(&object.id.namespace).or_default().push((object.clone(), desired));
    }
    let of_namespace = |objects: Vec<(Arc<ControllerObject>, _)>| match services.caps_of(&objects[0].0.id) {
        Some(caps) => within(caps, objects, &running),
        None => objects.into_iter().map(|(object, desired)| (object, Ok(desired))).collect(),
    };
    by_namespace.into_values().flat_map(of_namespace).collect()
}

pub fn run_by(holder: &str) -> Problem {
    let message = format_args!("the installation {holder} runs it, so this one stays out; have only one select it");
    Problem::new(reason::OTHER_INSTALLATION, message)
}

fn within(
    caps: &Caps,
    mut objects: Vec<(Arc<ControllerObject>, DesiredState)>,
    running: impl Fn(&ControllerId) -> Option<ResolvedVersion>,
) -> Vec<AdmissionResult> {
    objects.sort_by_cached_key(|(it, _)| pointer(&it.object.json(), "/metadata/creationTimestamp").map(String::from));
    let running: Vec<_> = objects.iter().map(|(object, _)| running(&object.id)).collect();
    let applicants = objects.iter().zip(&running).map(|((_, desired), running)| Applicant {
        current: running.as_ref().or(desired.last_good.as_ref()).map(|version| &*version.spec),
        wanted: desired.revision.spec.as_deref().ok(),
    });
    let admissions = caps.admit(&applicants.collect::<Vec<_>>());
    let verdict = |mut desired: DesiredState, is_running: bool, Admission { current, wanted }| {
        match current {
            Err(problem) if is_running => return Err(problem),
            Err(_) => desired.last_good = None,
            Ok(()) => {}
        }
        desired.revision.spec = wanted.and(desired.revision.spec);
        match &desired.revision.spec {
            // It counts against no cap, so it must cost the host next to nothing.
            Err(problem) if !is_running && desired.last_good.is_none() => Err(problem.clone()),
            _ => Ok(desired),
        }
    };
    let all = objects.into_iter().zip(running.iter().map(Option::is_some)).zip(admissions);
    all.map(|(((object, desired), is_running), admission)| (object, verdict(desired, is_running, admission))).collect()
}
