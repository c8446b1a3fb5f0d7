//! Changes to one object that others write too: its status, its finalizers, or the fields of a body.
//!
//! `wit/edits.wit` says what each does.

use std::sync::Arc;

use jiff::Timestamp;
use pintle_core::{
    ApiError, Object, pointer, reason,
    request::{ReadOptions, Target, Verb, Write},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{EnsureOptions, EnsureRequest, Ensured, Guess, HostApi},
    apply::{self, Applied, Applier, Retries, Stored, Takeover, body},
    delta::merge_patch,
};

/// After this many conflicts in a row, the key's back-off takes over.
const MAX_ATTEMPTS: usize = 4;
const MAX_CONDITIONS: usize = 100;
/// The longest message that `metav1.Condition` allows.
const MAX_MESSAGE_BYTES: usize = 32 << 10;

pub struct Subject {
    pub target: Target,
    pub uid: String,
    /// The part to edit, as the plugin read it.
    pub known: Option<Value>,
}

type Edited = Result<Option<Arc<Object>>, ApiError>;

#[derive(Clone, Copy)]
enum Part {
    Status,
    Finalizers,
}

enum Edit {
    Unchanged,
    Written(Arc<Object>),
    Gone,
}

impl Edit {
    fn written(self) -> Option<Arc<Object>> {
        match self {
            Self::Written(object) => Some(object),
            Self::Unchanged | Self::Gone => None,
        }
    }
}

pub async fn set_status(api: &dyn HostApi, subject: &Subject, wanted: &Value) -> Edited {
    if !wanted.is_object() {
        return Err(ApiError::invalid("a status must be a JSON object"));
    }
    let replace = |status: &mut Value| {
        let old = std::mem::replace(status, wanted.clone());
        if status["conditions"].is_null() {
            status["conditions"] = old["conditions"].clone();
        }
    };
    edit(api, subject, Part::Status, &replace).await.map(Edit::written)
}

pub async fn set_conditions(api: &dyn HostApi, subject: &Subject, conditions: &Value) -> Edited {
    let conditions = Vec::<Condition>::deserialize(conditions)
        .map_err(|error| ApiError::invalid(format_args!("conditions: {error}")))?;
    if conditions.len() > MAX_CONDITIONS {
        return Err(ApiError::new(
            reason::LIMIT_EXCEEDED,
            format_args!("one call may set {MAX_CONDITIONS} conditions"),
        ));
    }
    let now = Timestamp::from_second(api.wall_clock().as_secs() as i64).unwrap_or_default();
    let set = |status: &mut Value| conditions.iter().for_each(|condition| condition.set_in(status, now));
    edit(api, subject, Part::Status, &set).await.map(Edit::written)
}

pub async fn add_finalizer(api: &dyn HostApi, subject: &Subject, name: &str) -> Edited {
    let add = |finalizers: &mut Value| {
        if let Some(held) = finalizers.as_array_mut().filter(|held| held.iter().all(|it| it != name)) {
            held.push(name.into());
        }
    };
    match edit(api, subject, Part::Finalizers, &add).await? {
        Edit::Gone => Err(ApiError::new(reason::NOT_FOUND, format_args!("{} is gone", subject.target.key()))),
        edit => Ok(edit.written()),
    }
}

pub async fn remove_finalizer(api: &dyn HostApi, subject: &Subject, name: &str) -> Edited {
    let remove =
        |finalizers: &mut Value| finalizers.as_array_mut().into_iter().for_each(|it| it.retain(|it| it != name));
    edit(api, subject, Part::Finalizers, &remove).await.map(Edit::written)
}

async fn edit(
    api: &dyn HostApi,
    Subject { target, uid, known }: &Subject,
    part: Part,
    change: &(dyn Fn(&mut Value) + Sync),
) -> Result<Edit, ApiError> {
    let (path, subresource, empty) = match part {
        Part::Status => ("/status", "status", json!({})),
        Part::Finalizers => ("/metadata/finalizers", "", json!([])),
    };
    let patch_for = |found: Value| {
        let mut before = if found.is_null() { empty.clone() } else { found };
        body::drop_nulls(&mut before);
        let mut after = before.clone();
        change(&mut after);
        body::drop_nulls(&mut after);
        (before != after).then(|| match part {
            Part::Status => json!({"status": merge_patch(&before, &after)}),
            Part::Finalizers => json!({"metadata": {"finalizers": after}}),
        })
    };
    if known.as_ref().is_some_and(|known| patch_for(known.clone()).is_none()) {
        return Ok(Edit::Unchanged);
    }

    let is_subject = |object: &Object| uid.is_empty() || object.uid() == uid;
    let write_for = |object: &Object| {
        let patch = patch_for(body::parse(pointer(&object.json(), path).unwrap_or("null"))?);
        let target = Target { subresource: subresource.into(), ..target.clone() };
        let options = apply::unchanged(object);
        Ok::<_, ApiError>(patch.map(|patch| Write { verb: Verb::MergePatch, target, body: patch.to_string(), options }))
    };
    // Only the server can say that there is nothing to do.
    let mut guessed = match api.guess(target) {
        Some(Guess::Present(object)) if is_subject(&object) => write_for(&object)?,
        _ => None,
    };

    let mut reads = 0;
    loop {
        let write = match guessed.take() {
            Some(write) => write,
            None => {
                reads += 1;
                let found = api.live_get(target.clone(), ReadOptions::default()).await?;
                let Some(object) = found.filter(|object| is_subject(object)) else { return Ok(Edit::Gone) };
                let Some(write) = write_for(&object)? else { return Ok(Edit::Unchanged) };
                write
            }
        };
        match api.write(write).await {
            // NotFound also means that there is no such subresource: the next read tells.
            Err(error) if reads < MAX_ATTEMPTS && (error.is_conflict() || error.is_not_found()) => {}
            written => return Ok(written?.map_or(Edit::Gone, Edit::Written)),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    name: String,
    status: String,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    message: String,
    observed_generation: Option<i64>,
}

impl Condition {
    fn set_in(&self, status: &mut Value, now: Timestamp) {
        let mut entry = json!({
            "type": self.name,
            "status": self.status,
            "reason": self.reason,
            "message": self.message[..self.message.floor_char_boundary(MAX_MESSAGE_BYTES)],
            "observedGeneration": self.observed_generation.filter(|generation| *generation != 0),
            "lastTransitionTime": now.to_string(),
        });
        if !status.is_object() {
            *status = json!({});
        }
        let Some(conditions) = status["conditions"].as_array_mut() else {
            status["conditions"] = json!([entry]);
            return;
        };
        match conditions.iter_mut().find(|it| it["type"] == self.name) {
            Some(old) => {
                if old["status"] == self.status && old["lastTransitionTime"].is_string() {
                    entry["lastTransitionTime"] = old["lastTransitionTime"].take();
                }
                *old = entry;
            }
            None => conditions.push(entry),
        }
    }
}

pub async fn ensure(api: &dyn HostApi, controller: &str, request: &EnsureRequest) -> Result<Ensured, ApiError> {
    let EnsureRequest { target, options, .. } = request;
    let EnsureOptions { uid, resource_version, exact, replace_immutable, compare_only } = options;
    if !target.subresource.is_empty() {
        return Err(ApiError::invalid("ensure takes no subresource"));
    }
    let mut body = body::normalize(&target.kind, request.body.clone())?;
    if !compare_only {
        body::seal(&mut body);
    }
    let manager = &apply::field_manager(controller);
    let applier = Applier { api, manager, target, body: &body, exact: *exact, replace_immutable: *replace_immutable };

    let options = ReadOptions { managed_fields: true, guarded: true, ..ReadOptions::default() };
    let cached = api.cached_get(target.clone(), options).await?;
    if *compare_only {
        let stored = cached.clone().map(Stored::new).transpose()?;
        let differences = stored.map_or_else(|| vec![String::new()], |stored| applier.differences(&stored));
        return Ok(Ensured { object: cached, written: false, differences });
    }
    if uid.is_empty() {
        let object = Some(applier.create().await?);
        return Ok(Ensured { object, written: true, differences: vec![String::new()] });
    }

    let mut attempts = Retries::new(api, target, cached.filter(|cached| cached.uid() == uid));
    let mut takeover = Takeover::default();
    loop {
        let Some(stored) = attempts.read().await?.filter(|stored| stored.object.uid() == uid) else {
            let message = format!("{} no longer has the UID {uid}", target.key());
            return Err(ApiError { code: 409, ..ApiError::new("Conflict", message) });
        };
        let differences = applier.differences(&stored);
        if !differences.is_empty() && !["", stored.object.resource_version()].contains(&resource_version.as_str()) {
            return Err(ApiError::conflict(format_args!("{} has changed since it was read", target.key())));
        }
        takeover.is_adoption |= stored.fields(manager).is_anothers();
        let applied = match stored.object.is_deleting() {
            true => Ok(Applied::Unchanged(stored.object)),
            false => applier.repair(stored, &takeover).await,
        };
        if attempts.should_retry(&applied) {
            continue;
        }
        return match applied? {
            Applied::Unchanged(object) => Ok(Ensured { object: Some(object), written: false, differences }),
            Applied::Written(object) => Ok(Ensured { object: Some(object), written: true, differences }),
            Applied::Deferred => Err(ApiError::new(
                reason::NOT_SYNCED,
                format_args!("{} is replaced once the server confirms what this reconcile read", target.key()),
            )),
        };
    }
}
