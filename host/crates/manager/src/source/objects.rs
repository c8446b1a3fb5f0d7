//! What the cluster's Controller and NamespacedController objects ask for.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use pintle_core::{
    ControllerId, KindRef, LabelSelector, Object, Projection, Query,
    manifest::{ClusterSource, Flaw, GROUP, KIND, MAX_DEPTH, Spec, VERSION, validate_name},
    marks,
    status::{Problem, reason},
};
use pintle_kube::{InformerHandle, InformerSpec};
use pintle_runtime::rollout::{CanaryRecord, DesiredState, Digests, ManifestRevision, Origin, ResolvedVersion};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;

use crate::services::Services;

pub type Objects = BTreeMap<ControllerId, Arc<ControllerObject>>;

pub struct ControllerObject {
    pub id: ControllerId,
    pub object: Arc<Object>,
    pub revision: ManifestRevision,
    /// As stored, and so not to be trusted. Null if there is none.
    pub status: Value,
}

/// Publishes the objects of one of the two kinds whenever they are known. While they cannot be listed, the last list stands.
pub async fn follow_objects(
    services: &Services,
    kind: &str,
    labels: LabelSelector,
    publish: watch::Sender<Option<Objects>>,
) -> Infallible {
    let (home, command) = (&services.home, if kind == KIND { "pintle crd" } else { "pintle crd --namespaced" });
    let mut catalog = home.catalog();
    loop {
        let resolved = catalog.borrow_and_update().resolve(&KindRef::new(GROUP, VERSION, kind));
        match resolved {
            Ok(resource) => {
                let query = Query { labels: labels.clone(), ..Query::default() };
                let informer = home.informer(InformerSpec { resource, query, projection: Projection::default() });
                follow_informer(services, informer, &publish).await;
                if catalog.has_changed().unwrap_or_default() {
                    continue;
                }
            }
            Err(error) if error.reason == pintle_core::reason::UNKNOWN_KIND => {
                if publish.send_replace(Some(Objects::new())).is_none() {
                    tracing::info!("the cluster has no {kind} CRD so far; `{command}` prints it");
                }
            }
            Err(_) => {}
        }
        catalog.changed().await.expect("discovery runs as long as its cluster");
    }
}

/// Returns when the kind is no longer served.
async fn follow_informer(services: &Services, informer: InformerHandle, publish: &watch::Sender<Option<Objects>>) {
    let (mut changes, mut was_forbidden) = (informer.changes(), false);
    while !informer.is_gone() {
        let list = informer.snapshot();
        let refusal = list.as_ref().err().filter(|error| error.is_forbidden());
        if let Some(refusal) = refusal.filter(|_| !was_forbidden) {
            let kind = &informer.spec().resource.kind;
            tracing::warn!("{kind} objects are not followed until the host may read them: {}", refusal.message);
        }
        was_forbidden = refusal.is_some();
        if let Ok(list) = list {
            publish.send_modify(|objects| {
                let mut earlier = objects.take().unwrap_or_default();
                let entry = |object: Arc<Object>| {
                    let id = ControllerId::new(object.namespace(), object.name());
                    let unchanged = earlier.remove(&id).filter(|known| Arc::ptr_eq(&known.object, &object));
                    (id.clone(), unchanged.unwrap_or_else(|| Arc::new(read(services, id, object))))
                };
                *objects = Some(list.into_iter().filter(|it| marks::mirror_holder(it).is_none()).map(entry).collect());
            });
        }
        let _ = changes.changed().await;
    }
}

fn read(services: &Services, id: ControllerId, object: Arc<Object>) -> ControllerObject {
    // Each apart, so that an unreadable spec does not hide the status that says so.
    let json = object.json();
    let part = |pointer| serde_json::from_str::<Value>(pintle_core::pointer(&json, pointer).unwrap_or("null")).ok();
    let status = part("/status").unwrap_or_default();
    let shaped = part("/spec")
        .filter(|spec| depth(spec) < MAX_DEPTH)
        .ok_or_else(|| Flaw::new("spec", format_args!("nested more than {MAX_DEPTH} deep")))
        .and_then(|spec| shape(services, &id, spec))
        .map(Arc::new);
    drop(json);
    let restriction = shaped.clone().ok();
    let spec = shaped.map_err(invalid).and_then(|spec| check(&id, &spec).map(|()| spec));
    let (origin, generation) = (Origin::Object { uid: object.uid().into() }, object.generation());
    ControllerObject { id, revision: ManifestRevision { origin, generation, spec, restriction }, status, object }
}

fn shape(services: &Services, id: &ControllerId, spec: Value) -> Result<Spec, Flaw> {
    let Some(caps) = services.caps_of(id) else {
        return Flaw::unless_shaped(&spec).map_err(|flaw| flaw.within("spec"));
    };
    let mut spec = Spec::of_tenant(&id.namespace, spec)?;
    spec.limits.writes_per_minute.get_or_insert(caps.share_of_writes());
    Ok(spec)
}

fn check(id: &ControllerId, spec: &Spec) -> Result<(), Problem> {
    validate_name(&id.name).and(spec.validate()).map_err(invalid)?;
    if id.is_tenant() { spec.check_confined_to(&id.namespace).map_err(invalid) } else { refuse_kubeconfig_paths(spec) }
}

fn invalid(flaw: Flaw) -> Problem {
    Problem::new(reason::INVALID_MANIFEST, flaw)
}

impl ControllerObject {
    /// `status` is as much of its own as is trusted.
    pub fn desired(&self, status: &Value) -> DesiredState {
        let generation = self.revision.generation;
        let agreed =
            Digests::deserialize(&status["wanted"]).ok().filter(|_| status["wanted"]["generation"] == generation);
        // The status is held to the same rules as the spec, or it would be a way around them.
        let last_good = ResolvedVersion::deserialize(&status["lastGood"]).ok().filter(|version| {
            version.generation <= generation && version.is_valid() && check(&self.id, &version.spec).is_ok()
        });
        let canary = CanaryRecord::deserialize(&status["canary"]).ok();
        let signatures = Vec::deserialize(&status["signatures"]).unwrap_or_default();
        DesiredState { revision: self.revision.clone(), agreed, last_good, canary, signatures, warnings: Vec::new() }
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// A kubeconfig file can run any program, and read any file.
fn refuse_kubeconfig_paths(spec: &Spec) -> Result<(), Problem> {
    match spec.clusters.iter().find(|(_, source)| matches!(source, ClusterSource::Kubeconfig(_))) {
        None => Ok(()),
        Some((name, _)) => Err(Problem::new(
            reason::PATH_NOT_ALLOWED,
            format_args!("spec.clusters.{name}: a Controller object cannot name a kubeconfig file; use a secret"),
        )),
    }
}
