//! The backend of a component: the host's imports.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Serialize;
use serde_json::Value;

use self::bindings::pintle::plugin::{api, cache, children, edits, http, objects, runtime};
use super::{
    Backend, Body, Child, Edit, Ensured, Entry, Level, Note, Owner, ReadOptions, ServedKind, Source, Subject,
    SyncOptions, Target, Verb, WriteOptions,
};
use crate::model::http::{Request, Response};
use crate::model::{Condition, Error, Event, Handle, Key, Kind, Object, Result, StringMap};

pub mod bindings {
    wit_bindgen::generate!({ world: "imports", path: "wit" });
}

struct Host;

#[inline(always)]
pub fn backend() -> &'static dyn Backend {
    &Host
}

impl Backend for Host {
    fn get(&self, from: Source, target: &Target, options: &ReadOptions) -> Result<Option<Object>> {
        let (target, options) = (api::Target::from(target), json(options));
        let found = match from {
            Source::Cache => cache::get(&target.kind, &target.namespace, &target.name, &options),
            Source::Server => api::get(&target, &options),
        };
        Ok(found.map_err(error)?.map(Object::new))
    }

    fn list(&self, from: Source, target: &Target, options: &ReadOptions) -> Result<Vec<Object>> {
        let (target, options) = (api::Target::from(target), json(options));
        let found = match from {
            Source::Cache => cache::list_objects(&target.kind, &target.namespace, &options),
            Source::Server => api::list_objects(&target.kind, &target.namespace, &options),
        };
        Ok(found.map_err(error)?.into_iter().map(Object::new).collect())
    }

    fn kinds(&self, cluster: &str, group: Option<&str>) -> Result<Vec<ServedKind>> {
        Ok(cache::kinds(cluster, group).map_err(error)?.into_iter().map(served_kind).collect())
    }

    fn stale_groups(&self, cluster: &str) -> Result<Vec<String>> {
        cache::stale_groups(cluster).map_err(error)
    }

    fn confirm(&self) -> Result<bool> {
        cache::confirm().map_err(error)
    }

    fn changes(&self) -> Option<Vec<Event>> {
        Some(cache::changes()?.into_iter().map(Into::into).collect())
    }

    fn discard_changes(&self) {
        cache::discard_changes();
    }

    fn write(&self, verb: Verb, target: &Target, body: &str, options: &WriteOptions) -> Result<Object> {
        let (target, options) = (api::Target::from(target), json(options));
        let patch = |patch_type| api::patch(&target, patch_type, body, &options);
        let written = match verb {
            Verb::Create => api::create(&target, body, &options),
            Verb::Update => api::update(&target, body, &options),
            Verb::Apply => api::apply(&target, body, &options),
            Verb::MergePatch => patch(api::PatchType::Merge),
            Verb::JsonPatch => patch(api::PatchType::JsonPatch),
            Verb::StrategicPatch => patch(api::PatchType::Strategic),
        };
        written.map(Object::new).map_err(error)
    }

    fn delete(&self, target: &Target, options: &WriteOptions) -> Result<()> {
        api::delete(&target.into(), &json(options)).map_err(error)
    }

    fn record_event(&self, target: &Target, uid: &str, note: &Note) -> Result<()> {
        let type_ = if note.warning { api::EventType::Warning } else { api::EventType::Normal };
        api::record_event(&target.into(), uid, type_, note.reason, note.message).map_err(error)
    }

    fn sync(&self, owner: &Owner, wanted: Vec<Child>, keep: Vec<Key>, options: SyncOptions) -> Result<Vec<Entry>> {
        let Owner { key, version, uid, deleting } = owner;
        let owner =
            children::Owner { key: key.clone().into(), version: version.into(), uid: uid.into(), deleting: *deleting };
        let wanted: Vec<_> = wanted.into_iter().map(Into::into).collect();
        let keep: Vec<_> = keep.into_iter().map(Into::into).collect();
        let entries = children::sync(&owner, &wanted, &keep, &json(&options)).map_err(error)?;
        Ok(entries.into_iter().map(Into::into).collect())
    }

    fn clean_up(&self, owner: &Key) -> Result<()> {
        children::clean_up(&owner.clone().into()).map_err(error)
    }

    fn edit(&self, Subject { target, uid, known }: &Subject, edit: Edit) -> Result<Option<Object>> {
        let subject =
            edits::Subject { target: target.into(), uid: uid.into(), known: known.as_ref().map(Value::to_string) };
        let written = match edit {
            Edit::SetStatus(status) => edits::set_status(&subject, &status.to_string()),
            Edit::SetConditions(conditions) => edits::set_conditions(
                &subject,
                &Value::from_iter(conditions.iter().map(Condition::to_value)).to_string(),
            ),
            Edit::AddFinalizer(name) => edits::add_finalizer(&subject, name),
            Edit::RemoveFinalizer(name) => edits::remove_finalizer(&subject, name),
        };
        Ok(written.map_err(error)?.map(Object::new))
    }

    fn ensure(&self, target: &Target, body: &str, options: &WriteOptions) -> Result<Ensured> {
        let edits::Ensured { object, written, differences } =
            edits::ensure(&target.into(), body, &json(options)).map_err(error)?;
        Ok(Ensured { object: object.map(Object::new), written, differences })
    }

    fn http(&self, Request { method, url, headers, body, timeout, follow_redirects }: Request) -> Result<Response> {
        let options = serde_json::json!({ "timeoutMs": timeout.map(millis), "followRedirects": follow_redirects });
        let answered = http::send(&http::Request { method, url, headers, body }, &options.to_string());
        let http::Response { status, headers, body } = answered.map_err(error)?;
        Ok(Response { status, headers, body })
    }

    fn controller_name(&self) -> String {
        runtime::controller_name()
    }

    fn config(&self) -> String {
        runtime::config()
    }

    fn secret(&self, name: &str) -> Result<Vec<u8>> {
        runtime::secret(name).map_err(error)
    }

    fn log(&self, level: Level, message: &str, fields: &[(&str, &str)]) {
        let level = match level {
            Level::Trace => runtime::Level::Trace,
            Level::Debug => runtime::Level::Debug,
            Level::Info => runtime::Level::Info,
            Level::Warn => runtime::Level::Warn,
            Level::Error => runtime::Level::Error,
        };
        runtime::log(level, message, &owned(fields));
    }

    fn now(&self) -> u64 {
        runtime::now()
    }

    fn random_bytes(&self, count: u32) -> Vec<u8> {
        runtime::random_bytes(count)
    }

    fn enqueue(&self, key: &Key, delay: Duration) -> Result<()> {
        runtime::enqueue(&key.clone().into(), millis(delay)).map_err(error)
    }

    fn add_to_counter(&self, name: &str, labels: &[(&str, &str)], amount: f64) -> Result<()> {
        runtime::add_to_counter(name, &owned(labels), amount).map_err(error)
    }

    fn set_gauge(&self, name: &str, labels: &[(&str, &str)], value: f64) -> Result<()> {
        runtime::set_gauge(name, &owned(labels), value).map_err(error)
    }
}

/// Each method calls the inherent one of the same name, which wit-bindgen generated.
impl Handle for objects::Object {
    fn kind(&self) -> (String, Kind) {
        let objects::KindRef { cluster, group, version, kind } = self.kind();
        (cluster, Kind { group, version, kind })
    }

    fn name(&self) -> String {
        self.name()
    }

    fn namespace(&self) -> String {
        self.namespace()
    }

    fn uid(&self) -> String {
        self.uid()
    }

    fn resource_version(&self) -> String {
        self.resource_version()
    }

    fn generation(&self) -> i64 {
        self.generation()
    }

    fn label(&self, key: &str) -> Option<String> {
        self.label(key)
    }

    fn labels(&self) -> StringMap {
        self.labels().into_iter().collect()
    }

    fn annotation(&self, key: &str) -> Option<String> {
        self.annotation(key)
    }

    fn annotations(&self) -> StringMap {
        self.annotations().into_iter().collect()
    }

    fn owners(&self) -> Vec<OwnerReference> {
        let convert = |owner: objects::OwnerReference| OwnerReference {
            api_version: owner.api_version,
            kind: owner.kind,
            name: owner.name,
            uid: owner.uid,
            controller: owner.controller.then_some(true),
            block_owner_deletion: None,
        };
        self.owners().into_iter().map(convert).collect()
    }

    fn finalizers(&self) -> Vec<String> {
        self.finalizers()
    }

    fn deleting(&self) -> bool {
        self.deleting()
    }

    fn field(&self, pointer: &str) -> Option<String> {
        self.field(pointer)
    }

    fn to_json(&self) -> String {
        self.to_json()
    }
}

impl From<&Target> for api::Target {
    fn from(target: &Target) -> Self {
        let Target { cluster, kind, namespace, name, subresource } = target.clone();
        let Kind { group, version, kind } = kind;
        Self { kind: objects::KindRef { cluster, group, version, kind }, namespace, name, subresource }
    }
}

impl From<Child> for children::Child {
    fn from(Child { body, namespaces }: Child) -> Self {
        let Body { cluster, kind: Kind { group, version, kind }, name, copy, json: body } = body;
        let options = if copy { r#"{"copy":true}"# } else { "" }.into();
        Self { kind: objects::KindRef { cluster, group, version, kind }, namespaces, name, body, options }
    }
}

impl From<children::Entry> for Entry {
    fn from(entry: children::Entry) -> Self {
        let (object, error) = (entry.object.map(Object::new), entry.error.map(error));
        Self { key: entry.key.into(), state: entry.state, object, error }
    }
}

impl From<Key> for objects::Key {
    fn from(Key { cluster, group, kind, namespace, name }: Key) -> Self {
        Self { cluster, group, kind, namespace, name }
    }
}

impl From<objects::Key> for Key {
    fn from(objects::Key { cluster, group, kind, namespace, name }: objects::Key) -> Self {
        Self { cluster, group, kind, namespace, name }
    }
}

fn served_kind(served: cache::ServedKind) -> ServedKind {
    let versions = served.versions();
    let version = versions.first().cloned().unwrap_or_default();
    ServedKind {
        kind: Kind { group: served.group(), version, kind: served.kind() },
        plural: served.plural(),
        namespaced: served.namespaced(),
        versions,
        verbs: served.verbs(),
        crd_labels: served.crd_labels().map(FromIterator::from_iter),
        stale: served.stale(),
        granted: served.granted(),
        forbidden: served.forbidden(),
        synced: served.synced(),
    }
}

fn error(failure: objects::Error) -> Error {
    let error = Error::new(&failure.reason(), failure.message()).with_code(failure.code());
    match failure.retry_after_ms() {
        Some(delay) => error.retry_after(Duration::from_millis(delay)),
        None => error,
    }
}

fn json(options: &impl Serialize) -> String {
    serde_json::to_string(options).expect("options are plain data")
}

fn owned(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
