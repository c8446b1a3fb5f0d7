//! The API server's rules for storing objects, as far as the test cluster models them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::backend::{Propagation, Target, Verb, WriteOptions};
use crate::model::{Error, Key, Result, json};

const SERVER_SET: [&str; 6] =
    ["uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "generation", "resourceVersion"];

#[derive(Clone)]
pub struct Store {
    pub objects: BTreeMap<Key, Value>,
    /// What the plugin last applied to each object or subresource, by UID.
    applied: BTreeMap<(String, String), Value>,
    /// The last delete of each key.
    pub deletions: BTreeMap<Key, Deletion>,
    /// The UIDs of the objects that are gone. A test may refer to an owner that never was, and the
    /// garbage collector spares such an object.
    removed: BTreeSet<String>,
    /// It grows with every change.
    pub version: u64,
}

#[derive(Clone)]
pub struct Deletion {
    pub uid: String,
    pub orphans: bool,
}

impl Default for Store {
    fn default() -> Self {
        // As in etcd, the first object gets version 2.
        let (objects, applied, deletions, removed) = Default::default();
        Self { objects, applied, deletions, removed, version: 1 }
    }
}

impl Store {
    /// Stores an object with the metadata that the server would give it, and returns that.
    pub fn put(&mut self, key: &Key, mut object: Value, now: Timestamp) -> Value {
        let old = self.objects.get(key);
        let fresh = json!({
            "uid": format!("uid-{}", self.version + 1),
            "creationTimestamp": now.to_string(),
            "generation": keeps_generation(key).then_some(1),
        });
        let server_set = old.map_or(&fresh, |old| &old["metadata"]);
        for field in SERVER_SET {
            object["metadata"][field] = server_set[field].clone();
        }
        json::drop_nulls(&mut object);
        fold_string_data(key, &mut object);
        tidy_metadata(&mut object);
        if let Some(old) = old {
            let Some(Value::Object(changes)) = json::merge_patch(old, &object) else { return object };
            if changes.keys().any(|field| field != "metadata" && field != "status") {
                next_generation(&mut object);
            }
        }
        self.commit(key, object, now)
    }

    fn commit(&mut self, key: &Key, mut object: Value, now: Timestamp) -> Value {
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let suspects = if object["metadata"]["deletionTimestamp"].is_string() && finalizers(&object).is_empty() {
            self.objects.remove(key);
            self.removed.insert(uid(&object["metadata"]).into());
            self.dependents(&object)
        } else {
            self.objects.insert(key.clone(), object.clone());
            vec![key.clone()]
        };
        suspects.iter().for_each(|key| self.collect(key, now));
        object
    }

    /// The garbage collector deletes an object once all its owners are gone.
    fn collect(&mut self, key: &Key, now: Timestamp) {
        let owners = self.objects.get(key).map_or(&[][..], owners);
        if !owners.is_empty() && owners.iter().all(|owner| self.removed.contains(uid(owner))) {
            self.delete(key, &WriteOptions::default(), now).expect("it exists");
        }
    }

    fn dependents(&self, owner: &Value) -> Vec<Key> {
        let refers = |object| owners(object).iter().any(|it| uid(it) == uid(&owner["metadata"]));
        self.objects.iter().filter(|(_, object)| refers(object)).map(|(key, _)| key.clone()).collect()
    }

    fn orphan_dependents(&mut self, owner: &Value, now: Timestamp) {
        for key in self.dependents(owner) {
            let mut dependent = self.objects[&key].clone();
            let others = owners(&dependent).iter().filter(|it| uid(it) != uid(&owner["metadata"])).cloned().collect();
            dependent["metadata"]["ownerReferences"] = others;
            self.put(&key, dependent, now);
        }
    }

    /// What the plugin last applied to the object with this UID, or null.
    pub fn last_applied(&self, uid: &str) -> Value {
        self.applied.get(&(uid.into(), String::new())).cloned().unwrap_or_default()
    }

    pub fn write(
        &mut self,
        verb: Verb,
        target: &Target,
        mut body: Value,
        options: &WriteOptions,
        now: Timestamp,
    ) -> Result<Value> {
        if verb == Verb::StrategicPatch || !matches!(target.subresource.as_str(), "" | "status") {
            return Err(Error::new(
                "NotModelled",
                "the test cluster has no strategic patch, and no subresource but status",
            ));
        }
        refuse_options_but(
            options,
            &["uid", "resourceVersion", "dryRun", if verb == Verb::Apply { "force" } else { "" }],
        )?;
        let mut key = target.key();
        if verb == Verb::Create {
            let text = |field| body["metadata"][field].as_str();
            let generated = text("generateName").map(|prefix| format!("{prefix}{:05}", self.version));
            key.name = text("name").map(Into::into).or(generated).unwrap_or(key.name);
        }
        if matches!(verb, Verb::Create | Verb::Update | Verb::Apply) {
            fill_in(&mut body, target, &key);
        }
        let old = self.admit(verb, target, &key, &body, options)?;
        let slot = |object: &Value| (uid(&object["metadata"]).to_owned(), target.subresource.clone());

        let mut new = old.clone();
        match verb {
            Verb::Create | Verb::Update => new = body.clone(),
            Verb::MergePatch | Verb::StrategicPatch => json_patch::merge(&mut new, &body),
            Verb::JsonPatch => {
                let operations: json_patch::Patch = serde_json::from_value(body.clone())?;
                json_patch::patch(&mut new, &operations).map_err(|_| refusal(422, "Invalid", &key))?;
            }
            Verb::Apply => {
                withdraw(&mut new, self.applied.get(&slot(&old)).unwrap_or(&Value::Null), &body);
                json_patch::merge(&mut new, &body);
            }
        }
        let adds_finalizer = finalizers(&new).iter().any(|name| !finalizers(&old).contains(name));
        if adds_finalizer && old["metadata"]["deletionTimestamp"].is_string() {
            return Err(refusal(422, "Invalid", &key));
        }
        let (mut new, status) = if target.subresource.is_empty() { (new, old) } else { (old, new) };
        new["status"] = status["status"].clone();

        let stored = self.put(&key, new, now);
        if verb == Verb::Apply {
            self.applied.insert(slot(&stored), body);
        }
        Ok(stored)
    }

    /// The object that a write starts from, which is empty if it creates one, unless its
    /// preconditions fail. They may be in the options or in the body.
    fn admit(&self, verb: Verb, target: &Target, key: &Key, body: &Value, options: &WriteOptions) -> Result<Value> {
        let stated = |field: &str, option: &str| match option {
            "" => body["metadata"][field].as_str().unwrap_or_default().to_owned(),
            given => given.to_owned(),
        };
        let (uid, version) = (stated("uid", &options.uid), stated("resourceVersion", &options.resource_version));
        let is_whole = target.subresource.is_empty();
        let (code, reason) = match (self.objects.get(key), verb) {
            (_, Verb::Create) if key.name.is_empty() => (422, "Invalid"),
            (_, Verb::Create) if !version.is_empty() => (500, "InternalError"),
            (Some(_), Verb::Create) => (409, "AlreadyExists"),
            (None, Verb::Apply) if is_whole && !uid.is_empty() => (409, "Conflict"),
            (None, Verb::Create | Verb::Apply) if is_whole => return Ok(json!({})),
            (None, _) => (404, "NotFound"),
            (Some(old), Verb::JsonPatch) if !holds(old, "uid", &uid) => (422, "Invalid"),
            (Some(old), _) if !holds(old, "resourceVersion", &version) => (409, "Conflict"),
            // To a patch, another UID is a change of a field that cannot be changed.
            (Some(old), Verb::MergePatch | Verb::Apply) if is_whole && !holds(old, "uid", &uid) => (422, "Invalid"),
            (Some(old), _) if !holds(old, "uid", &uid) => (409, "Conflict"),
            (Some(_), Verb::Update) if version.is_empty() && is_custom(key) => (422, "Invalid"),
            (Some(old), _) => return Ok(old.clone()),
        };
        Err(refusal(code, reason, key))
    }

    pub fn delete(&mut self, key: &Key, options: &WriteOptions, now: Timestamp) -> Result<()> {
        refuse_options_but(
            options,
            &["uid", "resourceVersion", "dryRun", "propagation", "gracePeriodSeconds", "reason"],
        )?;
        let mut object = self.objects.get(key).cloned().ok_or_else(|| refusal(404, "NotFound", key))?;
        if !(holds(&object, "uid", &options.uid) && holds(&object, "resourceVersion", &options.resource_version)) {
            return Err(refusal(409, "Conflict", key));
        }
        if object["metadata"]["deletionTimestamp"].is_null() {
            let orphans = options.propagation == Some(Propagation::Orphan);
            if orphans {
                self.orphan_dependents(&object, now);
            }
            self.deletions.insert(key.clone(), Deletion { uid: uid(&object["metadata"]).into(), orphans });
            object["metadata"]["deletionTimestamp"] = json!(now.to_string());
            object["metadata"]["deletionGracePeriodSeconds"] = json!(0);
            next_generation(&mut object);
            self.commit(key, object, now);
        }
        Ok(())
    }
}

/// Moves a Secret's `stringData` into its `data`, as the server does.
pub fn fold_string_data(key: &Key, object: &mut Value) {
    if (key.group.is_empty() && key.kind == "Secret")
        && let Some(fields) = object.as_object_mut()
        && let Some(Value::Object(texts)) = fields.remove("stringData")
        && let Value::Object(data) = fields.entry("data").or_insert(json!({}))
    {
        for (name, text) in texts {
            let encoded = text.as_str().map(|text| json!(ByteString(text.into())));
            data.insert(name, encoded.unwrap_or(text));
        }
    }
}

/// Whether a precondition on a field of the metadata holds. An empty one does.
fn holds(object: &Value, field: &str, wanted: &str) -> bool {
    wanted.is_empty() || object["metadata"][field] == wanted
}

/// Judged by the group's name, since the test cluster has no CRDs.
fn is_custom(key: &Key) -> bool {
    key.group.contains('.') && !key.group.ends_with(".k8s.io")
}

fn keeps_generation(key: &Key) -> bool {
    match key.group.as_str() {
        "" => matches!(key.kind.as_str(), "Pod" | "PodTemplate" | "ReplicationController"),
        "rbac.authorization.k8s.io" | "coordination.k8s.io" => false,
        _ => true,
    }
}

fn next_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"]["generation"].as_i64() {
        object["metadata"]["generation"] = json!(generation + 1);
    }
}

fn finalizers(object: &Value) -> &[Value] {
    object["metadata"]["finalizers"].as_array().map_or(&[], Vec::as_slice)
}

fn owners(object: &Value) -> &[Value] {
    object["metadata"]["ownerReferences"].as_array().map_or(&[], Vec::as_slice)
}

/// Of an object's metadata, or of an owner reference.
fn uid(holder: &Value) -> &str {
    holder["uid"].as_str().unwrap_or_default()
}

/// The server keeps no empty list or map there.
fn tidy_metadata(object: &mut Value) {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|_, value| *value != json!({}) && *value != json!([]));
    }
}

pub fn refuse_options_but(options: &WriteOptions, allowed: &[&str]) -> Result<()> {
    match json!(options).as_object().and_then(|set| set.keys().find(|option| !allowed.contains(&option.as_str()))) {
        Some(option) => Err(Error::new("InvalidArgument", format!("the option {option} does not apply to this write"))),
        None => Ok(()),
    }
}

/// What the host adds to a body. With no version to go by, the preferred one is `v1`.
fn fill_in(body: &mut Value, target: &Target, key: &Key) {
    let mut kind = target.kind.clone();
    if kind.version.is_empty() {
        kind.version = "v1".into();
    }
    let namespace = Some(&key.namespace).filter(|it| !it.is_empty());
    let metadata = json!({ "name": key.name, "namespace": namespace });
    let names = json!({ "apiVersion": kind.api_version(), "kind": kind.kind, "metadata": metadata });
    json_patch::merge(body, &names);
}

/// Removes the fields that were applied before and are not now.
fn withdraw(object: &mut Value, before: &Value, now: &Value) {
    let (Some(fields), Some(before)) = (object.as_object_mut(), before.as_object()) else { return };
    for (field, before) in before {
        let Some(value) = fields.get_mut(field) else { continue };
        withdraw(value, before, &now[field]);
        if now[field].is_null() && value.as_object().is_none_or(|others| others.is_empty()) {
            fields.remove(field);
        }
    }
}

fn refusal(code: u16, reason: &str, key: &Key) -> Error {
    Error::new(reason, format!("{reason}: {key}")).with_code(code)
}
