//! The body to apply for a manifest: all of it but what the member's own controllers have a say in.

use std::collections::BTreeMap;

use fleet_api::{digest, items, work};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{self, Value, json};

use crate::job::{self, Run};
use crate::marks;

/// A digest of the manifest's lists. While it holds, an item that the manifest lacks is not from the hub.
const LISTS: &str = "pintle.dev/lists";

/// The digests of the items that were injected, by the list's JSON pointer.
const INJECTED: &str = "pintle.dev/injected";

/// Kueue's. It decides when such a workload runs, and how wide.
const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
const QUEUE_FIELDS: [&str; 3] = ["/spec/suspend", "/spec/runPolicy/suspend", "/spec/parallelism"];

pub fn body(manifest: &Value, object: Option<&Object>) -> Result<Value> {
    let mut body = manifest.clone();
    remove(&mut body, "/status");
    remove(&mut body, &format!("/metadata/annotations/{}", escape(work::JOB_SOURCE)));
    let lists = lists_in(manifest);
    let lists_digest = (!lists.is_empty()).then(|| digest(&json!(lists)));
    if let Some(lists_digest) = &lists_digest {
        marks::annotate(&mut body, LISTS, lists_digest.clone());
    }
    let run = Run::of(manifest);
    if let Some(run) = &run {
        marks::annotate(&mut body, job::RUN, run.to_text());
    }
    let Some(object) = object else { return Ok(body) };

    let live = Live { value: object.to_value()?, managers: Managers::of(object)? };
    let is_unchanged = object.annotation(LISTS).is_none_or(|applied| Some(applied) == lists_digest.as_deref());
    let known = object.annotation(INJECTED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    live.keep_injected_items(&mut body, lists, &known, is_unchanged);

    if manifest["spec"]["replicas"].is_number() && live.is_autoscaled(object)? {
        live.leave(&mut body, "/spec/replicas");
    }
    if object.label(QUEUE_LABEL).is_some() {
        QUEUE_FIELDS.iter().for_each(|field| live.leave(&mut body, field));
    }
    if let Some(run) = run {
        // A queue admits a Job by editing these two. The hub's values count when the hub changes them.
        let earlier = Run::recorded_on(object);
        if earlier.as_ref().is_none_or(|earlier| earlier.suspend == run.suspend) {
            live.leave(&mut body, "/spec/suspend");
        }
        if earlier.is_some_and(|earlier| earlier.template == run.template) {
            live.copy(&mut body, "/spec/template");
        }
    }
    let kind = object.kind();
    match (kind.group.as_str(), kind.kind.as_str()) {
        ("", "PersistentVolumeClaim") if manifest["spec"]["volumeName"].is_null() => {
            live.leave(&mut body, "/spec/volumeName");
        }
        ("", "PersistentVolume") if live.value["spec"]["claimRef"]["uid"].is_string() => {
            live.leave(&mut body, "/spec/claimRef");
        }
        _ => {}
    }
    Ok(body)
}

struct Live {
    value: Value,
    managers: Managers,
}

impl Live {
    /// Lets a field keep its value. Leaving it out would remove it, unless another manager holds it.
    fn leave(&self, body: &mut Value, pointer: &str) {
        if self.managers.others(pointer).next().is_some() { remove(body, pointer) } else { self.copy(body, pointer) }
    }

    fn copy(&self, body: &mut Value, pointer: &str) {
        match self.value.pointer(pointer) {
            Some(value) => insert(body, pointer, value.clone()),
            None => remove(body, pointer),
        }
    }

    fn is_autoscaled(&self, object: &Object) -> Result<bool> {
        let scalers =
            self.managers.others("/spec/replicas").filter(|it| it["subresource"] == "scale" && !is_person(it));
        let scalers: Vec<_> = scalers.collect();
        // The HorizontalPodAutoscaler's own claim ends with that object.
        if object.namespace().is_empty() || scalers.iter().any(|it| it["manager"] != "kube-controller-manager") {
            return Ok(!scalers.is_empty());
        }
        let kind = Kind::new("autoscaling", "", "HorizontalPodAutoscaler");
        let target =
            format!("spec.scaleTargetRef.kind={},spec.scaleTargetRef.name={}", object.kind().kind, object.name());
        match Cluster::local().objects(&kind).in_namespace(object.namespace()).managed_fields().fields(&target).list() {
            Ok(autoscalers) => Ok(!autoscalers.is_empty()),
            Err(error) if error.is("NotSynced") => Err(error),
            Err(_) => Ok(!scalers.is_empty()),
        }
    }

    /// An atomic list has one writer, so the agent has to carry the items that a controller adds to it.
    fn keep_injected_items(
        &self,
        body: &mut Value,
        mut lists: BTreeMap<String, &[Value]>,
        known: &BTreeMap<String, Vec<String>>,
        is_unchanged: bool,
    ) {
        known.keys().for_each(|pointer| _ = lists.entry(pointer.clone()).or_default());
        let mut injected = BTreeMap::new();
        for (pointer, wanted) in lists {
            let live = self.value.pointer(&pointer).map_or(&[][..], items);
            let is_complete = wanted.iter().all(|item| live.contains(item));
            let by_controller = self.managers.others(&pointer).any(|it| !is_person(it) && owns_whole(it, &pointer));
            let is_known = |item: &Value| known.get(&pointer).is_some_and(|known| known.contains(&digest(item)));
            let stays = |item: &Value| (is_unchanged && is_complete && by_controller) || is_known(item);
            let extra: Vec<_> = live.iter().filter(|item| !wanted.contains(item) && stays(item)).collect();
            if extra.is_empty() {
                continue;
            }
            let keeps_order = live.iter().filter(|item| !extra.contains(item)).eq(wanted);
            let merged = if keeps_order { json!(live) } else { wanted.iter().chain(extra.clone()).cloned().collect() };
            insert(body, &pointer, merged);
            injected.insert(pointer, extra.into_iter().map(digest).collect::<Vec<_>>());
        }
        if !injected.is_empty() {
            marks::annotate(body, INJECTED, json!(injected).to_string());
        }
    }
}

/// An object's `managedFields`.
pub struct Managers {
    ours: Vec<Value>,
    others: Vec<Value>,
}

impl Managers {
    pub fn of(object: &Object) -> Result<Self> {
        let entries: Vec<Value> = object.field("/metadata/managedFields")?.unwrap_or_default();
        let name = format!("pintle/{}", runtime::controller_name());
        let (ours, others) = entries.into_iter().partition(|entry| entry["manager"] == name);
        Ok(Self { ours, others })
    }

    pub fn is_ours(&self, pointer: &str) -> bool {
        self.ours.iter().any(|entry| owned(entry, pointer).is_some())
    }

    fn others(&self, pointer: &str) -> impl Iterator<Item = &Value> {
        self.others.iter().filter(move |entry| owned(entry, pointer).is_some())
    }
}

fn owned<'a>(entry: &'a Value, pointer: &str) -> Option<&'a Value> {
    entry["fieldsV1"].pointer(&pointer.replace('/', "/f:"))
}

/// Of a keyed list a manager owns single items, and the host leaves those alone by itself.
fn owns_whole(entry: &Value, pointer: &str) -> bool {
    owned(entry, pointer).is_some_and(|fields| *fields == json!({}))
}

/// What is done with kubectl is drift.
fn is_person(entry: &Value) -> bool {
    entry["manager"].as_str().is_some_and(|manager| manager.starts_with("kubectl"))
}

/// The lists of objects that are in no other list, by their JSON pointers. There are none for the kinds
/// in which one more item grants more access: that is always drift.
fn lists_in(manifest: &Value) -> BTreeMap<String, &[Value]> {
    let Kind { group, kind, .. } = work::kind_of(manifest);
    let mut lists = BTreeMap::new();
    if group == "rbac.authorization.k8s.io" || kind.ends_with("Policy") {
        return lists;
    }
    let mut unvisited = vec![(String::new(), manifest)];
    while let Some((pointer, value)) = unvisited.pop() {
        match value {
            Value::Object(fields) if pointer != "/status" => {
                unvisited.extend(fields.iter().map(|(name, value)| (format!("{pointer}/{}", escape(name)), value)));
            }
            Value::Array(list) if list.first().is_some_and(Value::is_object) => drop(lists.insert(pointer, &list[..])),
            _ => {}
        }
    }
    lists
}

fn escape(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

/// The map that has the pointer's last field, and that field's name.
fn parent<'a>(body: &'a mut Value, pointer: &str) -> Option<(&'a mut serde_json::Map<String, Value>, String)> {
    let (parent, name) = pointer.rsplit_once('/')?;
    Some((body.pointer_mut(parent)?.as_object_mut()?, name.replace("~1", "/").replace("~0", "~")))
}

fn insert(body: &mut Value, pointer: &str, value: Value) {
    if let Some((fields, name)) = parent(body, pointer) {
        fields.insert(name, value);
    }
}

fn remove(body: &mut Value, pointer: &str) {
    if let Some((fields, name)) = parent(body, pointer) {
        fields.remove(&name);
    }
}
