//! The API server's rules for storing objects, as far as the test cluster models them.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::backend::{Target, Verb, WriteOptions};
use crate::model::{Error, Key, Result, json};

#[derive(Clone)]
pub struct Store {
    pub objects: BTreeMap<Key, Value>,
    /// What the plugin last applied to each object or subresource, by UID.
    applied: BTreeMap<(String, String), Value>,
    /// It grows with every change.
    pub version: u64,
}

impl Default for Store {
    fn default() -> Self {
        // As in etcd, the first object gets version 2.
        Self { objects: BTreeMap::new(), applied: BTreeMap::new(), version: 1 }
    }
}

impl Store {
    /// Stores an object with the metadata that the server would give it, and returns that.
    pub fn put(&mut self, key: &Key, mut object: Value, now: Timestamp) -> Value {
        let old = self.objects.get(key);
        let fresh = json!({
            "uid": format!("uid-{}", self.version + 1),
            "creationTimestamp": now.to_string(),
            "generation": 1,
        });
        let server_set = old.map_or(&fresh, |old| &old["metadata"]);
        for field in ["uid", "creationTimestamp", "deletionTimestamp", "generation", "resourceVersion"] {
            object["metadata"][field] = server_set[field].clone();
        }
        json::drop_nulls(&mut object);
        if let Some(old) = old {
            let Some(Value::Object(changes)) = json::merge_patch(old, &object) else { return object };
            if changes.keys().any(|field| field != "metadata" && field != "status") {
                object["metadata"]["generation"] = json!(server_set["generation"].as_i64().map(|it| it + 1));
            }
        }
        self.commit(key, object)
    }

    fn commit(&mut self, key: &Key, mut object: Value) -> Value {
        self.version += 1;
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let metadata = &object["metadata"];
        if metadata["deletionTimestamp"].is_string() && metadata["finalizers"][0].is_null() {
            self.objects.remove(key);
        } else {
            self.objects.insert(key.clone(), object.clone());
        }
        object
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
        let mut key = target.key();
        if verb == Verb::Create {
            let text = |field| body["metadata"][field].as_str();
            let generated = text("generateName").map(|prefix| format!("{prefix}{:05}", self.version));
            key.name = text("name").map(Into::into).or(generated).unwrap_or(key.name);
        }
        let mut options = options.clone();
        if matches!(verb, Verb::Create | Verb::Update | Verb::Apply) {
            fill_in(&mut body, target, &key);
            if let Some(version) = body["metadata"]["resourceVersion"].as_str() {
                options.resource_version = version.into();
            }
        }

        let may_create = options.uid.is_empty() && target.subresource.is_empty();
        let old = match (self.objects.contains_key(&key), verb) {
            (true, Verb::Create) => return Err(refusal(409, "AlreadyExists", &key)),
            (false, Verb::Create | Verb::Apply) if may_create => json!({}),
            (false, Verb::Apply) if !options.uid.is_empty() => return Err(refusal(409, "Conflict", &key)),
            _ => self.checked(&key, &options)?.clone(),
        };
        let slot = |object: &Value| (object["metadata"]["uid"].to_string(), target.subresource.clone());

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
        let (mut new, status) = if target.subresource.is_empty() { (new, old) } else { (old, new) };
        new["status"] = status["status"].clone();

        let stored = self.put(&key, new, now);
        if verb == Verb::Apply {
            self.applied.insert(slot(&stored), body);
        }
        Ok(stored)
    }

    pub fn delete(&mut self, key: &Key, options: &WriteOptions, now: Timestamp) -> Result<()> {
        let mut object = self.checked(key, options)?.clone();
        if object["metadata"]["deletionTimestamp"].is_null() {
            object["metadata"]["deletionTimestamp"] = json!(now.to_string());
            self.commit(key, object);
        }
        Ok(())
    }

    fn checked(&self, key: &Key, options: &WriteOptions) -> Result<&Value> {
        let object = self.objects.get(key).ok_or_else(|| refusal(404, "NotFound", key))?;
        let holds = |field, wanted: &str| wanted.is_empty() || object["metadata"][field] == wanted;
        if holds("uid", &options.uid) && holds("resourceVersion", &options.resource_version) {
            return Ok(object);
        }
        Err(refusal(409, "Conflict", key))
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
