//! The backend of a component: the host's imports.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Serialize;

use self::bindings::pintle::plugin::{api, cache, http, objects, runtime};
use super::{Backend, Level, Note, ReadOptions, ServedKind, Source, Target, Verb, WriteOptions};
use crate::model::http::{Request, Response};
use crate::model::{Error, Handle, Key, Kind, Object, Result, StringMap};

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
