//! Works out what a write would do, by dry runs.
//!
//! The server forgets a dry run at once, so only the first write to an object can go as it is.
//! Later ones are sent together with the earlier ones, or laid over them here.

use std::sync::Arc;

use parking_lot::Mutex;
use pintle_core::{
    ApiError, Key, Object, reason,
    request::{ReadOptions, Target, Verb, Write, WriteOptions},
};
use pintle_runtime::{api::HostApi, apply::body::parse, delta::merge_patch};
use serde_json::{Value, json};

use super::{
    drafts::{Draft, DraftKey, edited, made_up, with_deletion, with_status, without_noise},
    footprint::Footprint,
    report::gap,
};
use crate::plugin::Version;

/// Of the objects that one run writes, each counted as often as it is written.
const MAX_WRITTEN_BYTES: usize = 32 << 20;

pub(super) struct DraftWriter<'a> {
    pub inner: &'a dyn HostApi,
    pub version: &'a Version,
    pub footprint: &'a Mutex<Footprint>,
}

impl DraftWriter<'_> {
    pub(super) fn place_of(&self, target: &Target) -> Result<DraftKey, ApiError> {
        let Target { kind, namespace, name, subresource } = target.clone();
        let resource = self.version.cluster(&kind.cluster)?.current_catalog().resolve(&kind)?;
        let subresource = if subresource == "status" { "".into() } else { subresource };
        Ok(DraftKey { cluster: kind.cluster, resource, subresource, namespace, name })
    }

    /// Answers as the server would, had it stored the run's earlier writes.
    pub(super) async fn write(&self, write: &Write) -> Result<Option<Arc<Object>>, ApiError> {
        let mut place = self.place_of(&write.target)?;
        let body: Value = if write.verb == Verb::Delete { Value::Null } else { parse(&write.body)? };
        if let (Verb::Create, Some(name)) = (write.verb, body["metadata"]["name"].as_str()) {
            place.name = name.into();
        }
        let earlier = self.footprint.lock().drafts.get(&place).cloned();
        let draft = match earlier {
            None => self.first(&place, write, &body).await?,
            Some(draft) if draft.is_new || draft.is_gone => self.unstored(&place, draft, write, &body).await?,
            Some(draft) => self.further(draft, write, &body).await?,
        };

        let object = draft.to_object(&place)?;
        // A review is answered, and never stored.
        let is_review = write.verb == Verb::Create && object.uid().is_empty();
        if !write.options.dry_run && !is_review {
            let mut footprint = self.footprint.lock();
            footprint.written_bytes += object.stored_bytes();
            if footprint.written_bytes > MAX_WRITTEN_BYTES {
                let message = format_args!("a shadow follows {} MiB of writes for each key", MAX_WRITTEN_BYTES >> 20);
                return Err(ApiError::new(reason::LIMIT_EXCEEDED, message));
            }
            footprint.drafts.insert(place.at(&place.namespace, object.name()), draft);
        }
        Ok(Some(object))
    }

    /// The only way from a diff to a write.
    async fn dry_run(&self, write: Write) -> Result<Value, ApiError> {
        let options = WriteOptions { dry_run: true, ..write.options.clone() };
        let answer = self.inner.write(Write { options, ..write }).await?;
        answer.map_or(Ok(Value::Null), |object| parse(&object.json()))
    }

    async fn first(&self, place: &DraftKey, write: &Write, body: &Value) -> Result<Draft, ApiError> {
        let answer = match self.dry_run(write.clone()).await {
            Err(error) if can_create(write) && self.lacks_only_its_namespace(place, &error) => {
                return Ok(Draft::created(Value::Null, self.unchecked(place, body)));
            }
            answer => answer?,
        };
        let stored = if write.verb == Verb::Create { Value::Null } else { self.stored(place, write).await? };
        let draft = Draft { latest: stored.clone(), stored, is_new: false, is_gone: false };
        match write.verb {
            Verb::Delete if draft.stored.is_null() => Err(refusal(place, 404, "NotFound", "not found")),
            Verb::Delete => Ok(draft.deleted()),
            _ if draft.stored.is_null() => Ok(Draft::created(Value::Null, answer)),
            _ => {
                self.check_for_race(&draft, &answer);
                Ok(draft.with(answer))
            }
        }
    }

    /// A later write to an object that the server has.
    async fn further(&self, draft: Draft, write: &Write, body: &Value) -> Result<Draft, ApiError> {
        let sent = match write.verb {
            Verb::MergePatch | Verb::JsonPatch => {
                let wanted = with_deletion(edited(&draft.latest, write.verb, body)?, &draft.stored);
                let all_so_far = merge_patch(&draft.stored, &wanted);
                Write { verb: Verb::MergePatch, body: all_so_far.to_string(), ..write.clone() }
            }
            _ => write.clone(),
        };
        let mut answer = self.dry_run(sent).await?;
        if write.verb == Verb::Delete {
            return Ok(draft.deleted());
        }
        self.check_for_race(&draft, &answer);
        if matches!(write.verb, Verb::Apply | Verb::StrategicPatch) {
            let effect = merge_patch(&draft.stored, &answer);
            self.check_lists(write, &merge_patch(&draft.stored, &draft.latest), &without_noise(&effect));
            answer = edited(&draft.latest, Verb::MergePatch, &effect)?;
        }
        let latest = match write.target.subresource.as_str() {
            "status" => with_status(&draft.latest, &answer),
            // The server ignores a status that has a subresource of its own.
            _ if answer["status"] == draft.stored["status"] => with_status(&answer, &draft.latest),
            _ => answer,
        };
        let latest = with_deletion(latest, &draft.latest);
        Ok(draft.with(latest))
    }

    /// A write to an object that the run has created or deleted, where the server's answer would
    /// be about another object, or none.
    async fn unstored(&self, place: &DraftKey, draft: Draft, write: &Write, body: &Value) -> Result<Draft, ApiError> {
        // It still tells whether the grants and RBAC allow the write.
        match self.dry_run(write.clone()).await {
            Err(error) if error.code == 0 || error.is_forbidden() => return Err(error),
            _ => {}
        }
        match write.verb {
            _ if draft.is_gone && can_create(write) => {
                Ok(Draft::created(draft.stored, self.as_created(place, write, body).await?))
            }
            _ if draft.is_gone => Err(refusal(place, 404, "NotFound", "not found")),
            Verb::Create => Err(refusal(place, 409, "AlreadyExists", "already exists")),
            Verb::Delete => Ok(draft.deleted()),
            verb => {
                if matches!(verb, Verb::Apply | Verb::StrategicPatch) {
                    self.check_lists(write, &draft.latest, body);
                }
                let wanted = place.complete(&edited(&draft.latest, verb, body)?);
                if write.target.subresource == "status" {
                    let latest = with_status(&draft.latest, &wanted);
                    return Ok(draft.with(latest));
                }
                let checked = with_status(&self.as_created(place, write, &wanted).await?, &draft.latest);
                let mut latest = with_deletion(checked, &draft.latest);
                latest["metadata"]["uid"] = draft.latest["metadata"]["uid"].clone();
                Ok(draft.with(latest))
            }
        }
    }

    /// Has the server check an object and fill in its defaults, as far as it can.
    async fn as_created(&self, place: &DraftKey, write: &Write, object: &Value) -> Result<Value, ApiError> {
        let body = without_noise(&place.complete(object)).to_string();
        let create = Write { verb: Verb::Create, target: write.target.clone(), body, options: WriteOptions::default() };
        match self.dry_run(create).await {
            // Validation comes before storage, so the object is valid.
            Err(error) if error.reason == "AlreadyExists" => Ok(made_up(place, object)),
            Err(error) if self.lacks_only_its_namespace(place, &error) => Ok(self.unchecked(place, object)),
            answer => answer,
        }
    }

    fn lacks_only_its_namespace(&self, place: &DraftKey, error: &ApiError) -> bool {
        let (cluster, name) = (place.cluster.clone(), place.namespace.clone());
        let namespace = Key { cluster, kind: "Namespace".into(), name, ..Key::default() };
        let is_drafted =
            |(place, draft): (&DraftKey, &Draft)| draft.is_new && !draft.is_gone && place.key() == namespace;
        error.is_not_found() && self.footprint.lock().drafts.iter().any(is_drafted)
    }

    fn unchecked(&self, place: &DraftKey, object: &Value) -> Value {
        let namespace = &place.namespace;
        self.footprint.lock().note(
            gap::UNCHECKED,
            format_args!("the objects in {namespace}, because that namespace was created only in a dry run"),
        );
        made_up(place, object)
    }

    /// The object as the server has it, or null. A plugin that may patch it need not have `get`.
    async fn stored(&self, place: &DraftKey, write: &Write) -> Result<Value, ApiError> {
        let target = write.target.clone();
        if let Ok(found) = self.inner.live_get(target.clone(), ReadOptions::default()).await {
            return found.map_or(Ok(Value::Null), |object| parse(&object.json()));
        }
        let nothing = Write { verb: Verb::MergePatch, target, body: "{}".into(), options: WriteOptions::default() };
        match self.dry_run(nothing).await {
            Ok(stored) => Ok(stored),
            Err(error) if error.is_not_found() => Ok(Value::Null),
            Err(_) => {
                if write.verb != Verb::Delete {
                    self.footprint
                        .lock()
                        .note(gap::APPROXIMATE, format_args!("{} cannot be read, so all of it is shown", place.key()));
                }
                Ok(place.complete(&json!({})))
            }
        }
    }

    /// A dry run answers with the resource version that it started from.
    fn check_for_race(&self, draft: &Draft, answer: &Value) {
        let [ours, theirs] = [&draft.stored, answer].map(|object| &object["metadata"]["resourceVersion"]);
        self.footprint.lock().raced |= !ours.is_null() && ours != theirs;
    }

    /// Only the server knows which lists are merged item by item.
    fn check_lists(&self, write: &Write, earlier: &Value, later: &Value) {
        if share_a_list(earlier, later) {
            let object = write.target.key();
            self.footprint
                .lock()
                .note(gap::APPROXIMATE, format_args!("two writes change one list of {object}; the later is shown"));
        }
    }
}

fn can_create(write: &Write) -> bool {
    matches!(write.verb, Verb::Create | Verb::Apply)
        && write.target.subresource.is_empty()
        && write.options.uid.is_none()
}

fn share_a_list(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(members), _) => members.iter().any(|(name, member)| share_a_list(member, &other[name])),
        (Value::Array(one), Value::Array(other)) => one != other,
        _ => false,
    }
}

fn refusal(place: &DraftKey, code: u16, reason: &'static str, what: &str) -> ApiError {
    ApiError { code, ..ApiError::new(reason, format_args!("{} {:?} {what}", place.resource, place.name)) }
}
