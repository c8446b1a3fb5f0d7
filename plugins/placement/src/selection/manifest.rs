//! From an object on the hub to the manifest that members get.

use fleet_api::{CLUSTER_GROUP, PLACEMENT_GROUP, namespace_kind, work};
use pintle_sdk::FromObject;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::Value;

use super::generated::is_generated;

/// The JSON parser stops at 128 levels, and must still read the Work around a manifest.
const MAX_DEPTH: usize = 100;

/// Annotations that each cluster keeps for itself.
const LOCAL_ANNOTATIONS: [&str; 9] = [
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    BOUND_BY_CONTROLLER,
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/migrated-to",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/storage-resizer",
];

/// On a claim or a volume whose counterpart the hub chose, and not its author.
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

const JOB_UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

/// `None` for an object that is never copied.
pub fn of(hub: &Cluster, object: &Object) -> Result<Option<Value>> {
    if object.deleting() || is_generated(hub, object)? {
        return Ok(None);
    }
    let mut manifest = strip(Dynamic::from_object(object)?)?;
    if Kind::new("batch", "", "Job").matches(&object.kind())
        && let Some(source) = job_source(hub, object)?
    {
        manifest["metadata"]["annotations"][work::JOB_SOURCE] = source.into();
    }
    if depth(&manifest) > MAX_DEPTH {
        return Err(Error::new("Malformed", format!("{} is nested more than {MAX_DEPTH} deep", object.key())));
    }
    Ok(Some(manifest))
}

/// Stops an update that no member would see, such as one of the status.
pub fn manifest_changed(event: &Event) -> Result<bool> {
    let Event::Update { old, new } = event else { return Ok(true) };
    // The fleet's own objects are never placed, and their status is what the hub waits for.
    if [PLACEMENT_GROUP, CLUSTER_GROUP].contains(&new.kind().group.as_str()) {
        return Ok(true);
    }
    let hub = Cluster::local();
    Ok(of(&hub, old)? != of(&hub, new)?)
}

/// Tells a Job from an earlier one of the same name and spec. The namespace's UID tells a hub that
/// was rebuilt, where every Job is new and none is meant to run again.
fn job_source(hub: &Cluster, job: &Object) -> Result<Option<String>> {
    let created: String = job.field("/metadata/creationTimestamp")?.unwrap_or_default();
    let namespace = hub.objects(&namespace_kind()).get(job.namespace())?;
    Ok(namespace.map(|namespace| format!("{}/{created}/{}", namespace.uid(), job.uid())))
}

/// Takes out what is true of the hub alone.
fn strip(object: Dynamic) -> Result<Value> {
    let bound_by_hub = object.annotation(BOUND_BY_CONTROLLER).is_some();
    let mut object = object.portable();
    for marks in [&mut object.metadata.labels, &mut object.metadata.annotations] {
        // With the marks of a hub's controller, its namesake on a member would prune the object.
        let is_local = |key: &str| LOCAL_ANNOTATIONS.contains(&key) || key.starts_with("pintle.dev/");
        marks.iter_mut().for_each(|marks| marks.retain(|key, _| !is_local(key)));
        marks.take_if(|marks| marks.is_empty());
    }
    let mut manifest = object.to_value()?;
    match (object.kind.group.as_str(), object.kind.kind.as_str()) {
        ("", "Service") => strip_addresses(&mut manifest),
        ("", "PersistentVolumeClaim") if bound_by_hub => remove(&mut manifest, "/spec", &["volumeName"]),
        ("", "PersistentVolume") if bound_by_hub => remove(&mut manifest, "/spec", &["claimRef"]),
        ("", "PersistentVolume") => remove(&mut manifest, "/spec/claimRef", &["uid", "resourceVersion"]),
        ("batch", "Job") if manifest["spec"]["manualSelector"] != true => {
            for labels in ["/metadata/labels", "/spec/selector/matchLabels", "/spec/template/metadata/labels"] {
                remove(&mut manifest, labels, &JOB_UID_LABELS);
            }
            remove_if_empty(&mut manifest, "/metadata", "labels");
            remove_if_empty(&mut manifest, "/spec/selector", "matchLabels");
            remove_if_empty(&mut manifest, "/spec", "selector");
        }
        // A member gathers these rules itself, and would fight the agent over them.
        ("rbac.authorization.k8s.io", "ClusterRole") if manifest["aggregationRule"].is_object() => {
            remove(&mut manifest, "", &["rules"]);
        }
        _ => {}
    }
    Ok(manifest)
}

fn strip_addresses(service: &mut Value) {
    if service["spec"]["clusterIP"] != "None" {
        remove(service, "/spec", &["clusterIP", "clusterIPs"]);
    }
    remove(service, "/spec", &["healthCheckNodePort"]);
    if let Some(Value::Array(ports)) = service.pointer_mut("/spec/ports") {
        ports.iter_mut().for_each(|port| remove(port, "", &["nodePort"]));
    }
}

fn remove(document: &mut Value, parent: &str, fields: &[&str]) {
    if let Some(Value::Object(members)) = document.pointer_mut(parent) {
        members.retain(|field, _| !fields.contains(&field.as_str()));
    }
}

fn remove_if_empty(document: &mut Value, parent: &str, field: &str) {
    if document.pointer(parent).and_then(|parent| parent[field].as_object()).is_some_and(|it| it.is_empty()) {
        remove(document, parent, &[field]);
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
