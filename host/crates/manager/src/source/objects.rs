//! What the cluster's Controller objects ask for.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use pintle_core::{
    KindRef, LabelSelector, Object, Projection, Query,
    manifest::{ClusterSource, Flaw, GROUP, KIND, MAX_DEPTH, Spec, VERSION, validate_name},
    status::{Problem, reason},
};
use pintle_kube::{Cluster, InformerHandle, InformerSpec};
use pintle_runtime::rollout::{CanaryRecord, DesiredState, Digests, ManifestRevision, Origin, ResolvedVersion};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;

/// By name.
pub type Objects = BTreeMap<String, Arc<ControllerObject>>;

pub struct ControllerObject {
    pub object: Arc<Object>,
    pub desired: DesiredState,
    /// As stored. Null if there is none.
    pub status: Value,
}

/// Publishes the objects whenever they are known. While they cannot be listed, the last list stands.
pub async fn follow_objects(
    home: &Cluster,
    labels: LabelSelector,
    publish: watch::Sender<Option<Objects>>,
) -> Infallible {
    let kind = KindRef::new(GROUP, VERSION, KIND);
    let mut catalog = home.catalog();
    loop {
        let resolved = catalog.borrow_and_update().resolve(&kind);
        match resolved {
            Ok(resource) => {
                let query = Query { labels: labels.clone(), ..Query::default() };
                let informer = home.informer(InformerSpec { resource, query, projection: Projection::default() });
                follow_informer(informer, &publish).await;
                if catalog.has_changed().unwrap_or_default() {
                    continue;
                }
            }
            Err(error) if error.reason == pintle_core::reason::UNKNOWN_KIND => {
                if publish.send_replace(Some(Objects::new())).is_none() {
                    tracing::info!("the cluster has no Controller CRD so far; `pintle crd` prints it");
                }
            }
            Err(_) => {}
        }
        catalog.changed().await.expect("discovery runs as long as its cluster");
    }
}

/// Returns when the kind is no longer served.
async fn follow_informer(informer: InformerHandle, publish: &watch::Sender<Option<Objects>>) {
    let (mut changes, mut was_forbidden) = (informer.changes(), false);
    while !informer.is_gone() {
        let list = informer.snapshot();
        let refusal = list.as_ref().err().filter(|error| error.is_forbidden());
        if let Some(refusal) = refusal.filter(|_| !was_forbidden) {
            tracing::warn!("Controller objects are not followed until the host may read them: {}", refusal.message);
        }
        was_forbidden = refusal.is_some();
        if let Ok(list) = list {
            publish.send_modify(|objects| {
                let mut earlier = objects.take().unwrap_or_default();
                let entry = |object: Arc<Object>| {
                    let name = object.name().to_owned();
                    let unchanged = earlier.remove(&name).filter(|known| Arc::ptr_eq(&known.object, &object));
                    (name, unchanged.unwrap_or_else(|| Arc::new(read(object))))
                };
                *objects = Some(list.into_iter().map(entry).collect());
            });
        }
        let _ = changes.changed().await;
    }
}

fn read(object: Arc<Object>) -> ControllerObject {
    // Each apart, so that an unreadable spec does not hide the status that says so.
    let json = object.json();
    let part = |pointer| serde_json::from_str::<Value>(pintle_core::pointer(&json, pointer).unwrap_or("null")).ok();
    let status = part("/status").unwrap_or_default();
    let shaped = part("/spec")
        .filter(|spec| depth(spec) < MAX_DEPTH)
        .ok_or_else(|| Flaw::new("", format_args!("nested more than {MAX_DEPTH} deep")))
        .and_then(|spec| Flaw::unless_shaped::<Arc<Spec>>(&spec))
        .map_err(|flaw| flaw.within("spec"));
    drop(json);
    let restriction = shaped.clone().ok();
    let spec = shaped
        .and_then(|spec| validate_name(object.name()).and(spec.validate()).map(|()| spec))
        .map_err(|flaw| Problem::new(reason::INVALID_MANIFEST, flaw))
        .and_then(|spec| refuse_kubeconfig_paths(&spec).map(|()| spec));

    let generation = object.generation();
    let agreed = Digests::deserialize(&status["wanted"]).ok().filter(|_| status["wanted"]["generation"] == generation);
    // The status is held to the same rules as the spec, or it would be a way around them.
    let last_good = ResolvedVersion::deserialize(&status["lastGood"]).ok().filter(|version| {
        version.generation <= generation && version.is_valid() && refuse_kubeconfig_paths(&version.spec).is_ok()
    });
    let canary = CanaryRecord::deserialize(&status["canary"]).ok();
    let revision =
        ManifestRevision { origin: Origin::Object { uid: object.uid().into() }, generation, spec, restriction };
    ControllerObject {
        desired: DesiredState { revision, agreed, last_good, canary, warnings: Vec::new() },
        status,
        object,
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
