//! Bringing one object to a wanted state, as the host does for a child and for `ensure`.
//!
//! The host reads `managedFields`. This model gets by with a subset comparison, and a digest that
//! changes when a field is no longer wanted.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::store::{fold_string_data, refuse_options_but};
use super::world::World;
use crate::backend::{Backend, Ensured, ReadOptions, Source, Target, WriteOptions};
use crate::client::{Cluster, Query, Write};
use crate::model::{AnyObject, Error, Key, Object, Result, json};

pub const APPLIED_FIELDS: &str = "pintle.dev/applied-fields";

/// After this many lost races in a row, the key's back-off takes over.
const ATTEMPTS: usize = 5;

/// No stored object has this resource version, and the server checks none when an apply creates.
const ONLY_IF_ABSENT: &str = "1";

const IGNORED_METADATA: [&str; 10] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

pub struct Applier<'a> {
    pub world: &'a World,
    pub target: &'a Target,
    pub body: Value,
    pub exact: bool,
    pub replace_immutable: bool,
}

pub enum Applied {
    Unchanged(Object),
    Written(Object),
    /// It must be replaced, and what the reconcile read is stale.
    Deferred,
}

impl Applier<'_> {
    pub fn create(&self) -> Result<Object> {
        Write::new(self.target.clone()).if_version(ONLY_IF_ABSENT).force().apply(&self.body)
    }

    pub fn repair(&self, mut object: Object) -> Result<Applied> {
        let mut applied: fn(Object) -> Applied = Applied::Unchanged;
        if !missing(&object.to_value()?, &self.body, "").is_empty() || self.world.last_applied(&object).is_null() {
            match unchanged(&object).force().apply(&self.body) {
                Ok(written) => (object, applied) = (written, Applied::Written),
                Err(refusal) => return self.replace(&object, refusal),
            }
        }
        let Some(patch) = self.excess(&object.to_value()?) else { return Ok(applied(object)) };
        unchanged(&object).merge_patch(&patch).map(Applied::Written).or_else(|refusal| self.replace(&object, refusal))
    }

    /// Deletes the object and makes it anew, if that is allowed and would cure the refusal.
    fn replace(&self, object: &Object, refusal: Error) -> Result<Applied> {
        // Validation comes before storage, so `AlreadyExists` means that only the change is invalid.
        let valid_if_new = || {
            let dry_run = Write::new(self.target.clone()).dry_run().create(&self.body);
            dry_run.err().is_none_or(|error| error.is("AlreadyExists"))
        };
        if !(self.replace_immutable && refusal.is("Invalid") && valid_if_new()) {
            return Err(refusal);
        }
        if !self.world.confirm()? {
            return Ok(Applied::Deferred);
        }
        unchanged(object).delete()?;
        self.create().map(Applied::Written)
    }

    fn differences(&self, object: &Object) -> Result<Vec<String>> {
        let stored = object.to_value()?;
        let mut differences = missing(&stored, &self.body, "");
        differences.extend(self.excess(&stored).iter().flat_map(members).map(|(field, _)| pointer("", field)));
        Ok(differences)
    }

    /// For `exact`: the merge patch that takes out what others added, outside metadata and status.
    fn excess(&self, stored: &Value) -> Option<Value> {
        let content = |object: &Value| -> Value {
            let own = members(object).filter(|(field, value)| {
                !matches!(field.as_str(), "apiVersion" | "kind" | "metadata" | "status") && !is_empty(value)
            });
            own.map(|(field, value)| (field.clone(), value.clone())).collect::<Map<_, _>>().into()
        };
        self.exact.then(|| json::merge_patch(&content(stored), &content(&self.body))).flatten()
    }
}

pub fn ensure(world: &World, target: &Target, body: &str, options: &WriteOptions) -> Result<Ensured> {
    refuse_options_but(options, &["uid", "resourceVersion", "exact", "replaceImmutable", "compareOnly"])?;
    let WriteOptions { uid, resource_version, exact, replace_immutable, compare_only, .. } = options;
    let mut body = normalize(&target.key(), serde_json::from_str(body)?)?;
    if !compare_only {
        seal(&mut body);
    }
    let applier = Applier { world, target, body, exact: *exact, replace_immutable: *replace_immutable };
    let cached = world.read("get", Source::Cache, target, &ReadOptions::default())?.pop();
    let whole = || vec![String::new()];
    if *compare_only {
        let differences = cached.as_ref().map_or_else(|| Ok(whole()), |object| applier.differences(object))?;
        return Ok(Ensured { object: cached, written: false, differences });
    }
    if uid.is_empty() {
        return Ok(Ensured { object: Some(applier.create()?), written: true, differences: whole() });
    }
    let is_meant = |object: &Object| object.uid() == uid;
    retrying(target, cached.filter(is_meant), &|found| {
        let Some(found) = found.filter(is_meant) else {
            return Err(Error::new("Conflict", format!("{} no longer has the UID {uid}", target.key())).with_code(409));
        };
        let differences = applier.differences(&found)?;
        if !differences.is_empty() && !["", found.resource_version()].contains(&resource_version.as_str()) {
            let message = format!("{} has changed since it was read", target.key());
            return Err(Error::new("Conflict", message).with_code(409));
        }
        match if found.deleting() { Applied::Unchanged(found) } else { applier.repair(found)? } {
            Applied::Unchanged(object) => Ok(Ensured { object: Some(object), written: false, differences }),
            Applied::Written(object) => Ok(Ensured { object: Some(object), written: true, differences }),
            Applied::Deferred => Err(Error::new("NotSynced", format!("{} is replaced on a later run", target.key()))),
        }
    })
}

/// Acts on the cached object, and on a live read if there is none or it proves out of date.
pub fn retrying<T>(
    target: &Target,
    mut cached: Option<Object>,
    act: &dyn Fn(Option<Object>) -> Result<T>,
) -> Result<T> {
    let server = Query::<Object>::new(target.clone(), ReadOptions::default()).live();
    let mut attempt = 1;
    loop {
        let found = if cached.is_some() { cached.take() } else { server.get(&target.name)? };
        let existed = found.is_some();
        match act(found) {
            Err(error) if attempt < ATTEMPTS && (error.is("Conflict") || (existed && error.is("NotFound"))) => {
                attempt += 1;
            }
            other => return other,
        }
    }
}

/// A write that fails unless the object is still just as it was read.
pub fn unchanged(object: &Object) -> Write {
    Cluster::local().write(object).if_version(object.resource_version())
}

/// Leaves out of a wanted object all that could never be read back as it was written.
pub fn normalize(key: &Key, mut body: Value) -> Result<Value> {
    json::drop_nulls(&mut body);
    let fields = body.as_object_mut().ok_or_else(|| Error::new("InvalidArgument", "a body must be a JSON object"))?;
    fields.remove("status");
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        metadata.retain(|field, _| !IGNORED_METADATA.contains(&field.as_str()));
    }
    fold_string_data(key, &mut body);
    Ok(body)
}

/// Notes in the body which fields it has.
pub fn seal(body: &mut Value) {
    fn shape(value: &Value) -> Value {
        match value {
            Value::Object(fields) => fields.iter().map(|(key, it)| (key.clone(), shape(it))).collect(),
            Value::Array(items) => items.iter().map(shape).collect(),
            _ => Value::Null,
        }
    }
    body["metadata"]["annotations"][APPLIED_FIELDS] = json!(digest(&shape(body).to_string()));
}

/// The first 32 hex digits of the SHA-256.
pub fn digest(text: &str) -> String {
    Sha256::digest(text)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Where `stored` lacks a wanted value, as JSON pointers.
fn missing(stored: &Value, wanted: &Value, path: &str) -> Vec<String> {
    let is_there = match (stored, wanted) {
        // The server drops empty lists and maps.
        (Value::Null, wanted) => is_empty(wanted),
        (Value::Object(_), Value::Object(wanted)) => {
            return wanted.iter().flat_map(|(field, it)| missing(&stored[field], it, &pointer(path, field))).collect();
        }
        // Owners and finalizers are sets, to which others add their own.
        (Value::Array(stored), Value::Array(wanted)) if path.starts_with("/metadata/") => {
            wanted.iter().all(|wanted| stored.iter().any(|stored| missing(stored, wanted, "").is_empty()))
        }
        (Value::Array(stored), Value::Array(wanted)) if stored.len() == wanted.len() => {
            let items = stored.iter().zip(wanted).enumerate();
            return items.flat_map(|(place, (a, b))| missing(a, b, &format!("{path}/{place}"))).collect();
        }
        _ => stored == wanted,
    };
    if is_there { Vec::new() } else { vec![path.into()] }
}

fn pointer(parent: &str, field: &str) -> String {
    format!("{parent}/{}", field.replace('~', "~0").replace('/', "~1"))
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == json!([]) || *value == json!({})
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
