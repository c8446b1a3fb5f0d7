//! How a recording spells what a guest asks, and how its reconcile ends.
//!
//! A replay compares these spellings with stored ones, so none may ever change. Whatever has its
//! default value is left out, which lets an option be added.

use std::time::Duration;

use pintle_core::{
    Key, KindRef,
    request::{Notice, NoticeOptions, Outcome, ReadOptions, Target, Verb, Write, WriteOptions},
};
use pintle_runtime::{
    api::{
        EnsureRequest, Level, MetricUpdate, SyncRequest, Task, Wanted,
        http::{HttpOptions, HttpRequest},
    },
    fault::{Fault, FaultKind},
};
use serde_json::{Value, json};

use super::answers::{Blob, millis};

pub const LOG: &str = "runtime.log";
pub const WALL_CLOCK: &str = "runtime.now";
pub const MONOTONIC_CLOCK: &str = "runtime.monotonic-now";
pub const RANDOM: &str = "runtime.random-bytes";
pub const SECRET: &str = "runtime.secret";
pub const HTTP: &str = "http.send";
pub const SYNC: &str = "children.sync";
const CLEAN_UP: &str = "children.clean-up";
const ENSURE: &str = "edits.ensure";
const COUNTER: &str = "runtime.add-to-counter";
const GAUGE: &str = "runtime.set-gauge";

pub struct Question {
    pub call: &'static str,
    pub details: Value,
}

/// Calls that neither read the cluster nor act on anything. A replay may make more or fewer of them.
/// A task does either only through its steps, which are compared one by one.
pub fn is_incidental(call: &str) -> bool {
    [LOG, WALL_CLOCK, MONOTONIC_CLOCK, RANDOM, COUNTER, GAUGE, SYNC, CLEAN_UP, ENSURE].contains(&call)
}

impl Question {
    fn new(call: &'static str, details: Value) -> Self {
        Self { call, details: without_defaults(details) }
    }

    fn about(call: &'static str, target: &Target, mut details: Value) -> Self {
        let Target { kind: KindRef { cluster, group, version, kind }, namespace, name, subresource } = target;
        let names = ["cluster", "group", "version", "kind", "namespace", "name", "subresource"];
        for (name, value) in names.into_iter().zip([cluster, group, version, kind, namespace, name, subresource]) {
            details[name] = value.as_str().into();
        }
        Self::new(call, details)
    }

    pub fn log(level: Level, message: &str, fields: &[(String, String)]) -> Self {
        let level = match level {
            Level::Trace => "trace",
            Level::Debug => "debug",
            Level::Info => "info",
            Level::Warn => "warn",
            Level::Error => "error",
        };
        Self::new(LOG, json!({"level": level, "message": message, "fields": fields}))
    }

    pub fn clock(call: &'static str) -> Self {
        Self::new(call, json!({}))
    }

    pub fn random(count: usize) -> Self {
        Self::new(RANDOM, json!({"count": count}))
    }

    pub fn get(call: &'static str, target: &Target, options: &ReadOptions) -> Self {
        let ReadOptions {
            label_selector,
            field_selector,
            metadata_only,
            managed_fields,
            unsubscribed,
            unseen_by,
            guarded: _,
            tracked: _,
        } = options;
        let options = json!({
            "labelSelector": label_selector,
            "fieldSelector": field_selector,
            "metadataOnly": metadata_only,
            "managedFields": managed_fields,
            "unsubscribed": unsubscribed,
            "unseenBy": unseen_by,
        });
        Self::about(call, target, json!({"options": without_defaults(options)}))
    }

    pub fn list(call: &'static str, kind: &KindRef, namespace: &str, options: &ReadOptions) -> Self {
        Self::get(call, &Target::named(kind.clone(), namespace, ""), options)
    }

    pub fn kinds(cluster: &str, group: Option<&str>) -> Self {
        Self::new("cache.kinds", json!({"cluster": cluster, "groups": group.as_slice()}))
    }

    pub fn stale_groups(cluster: &str) -> Self {
        Self::new("cache.stale-groups", json!({"cluster": cluster}))
    }

    pub fn write(Write { verb, target, body, options }: &Write) -> Self {
        let (call, patch_type) = match verb {
            Verb::Create => ("api.create", ""),
            Verb::Update => ("api.update", ""),
            Verb::Apply => ("api.apply", ""),
            Verb::MergePatch => ("api.patch", "merge"),
            Verb::JsonPatch => ("api.patch", "json-patch"),
            Verb::StrategicPatch => ("api.patch", "strategic"),
            Verb::Delete => ("api.delete", ""),
        };
        let WriteOptions {
            uid,
            resource_version,
            force,
            field_manager,
            field_validation,
            propagation,
            grace_period_seconds,
            dry_run,
            reason: _,
            managed_fields: _,
        } = options;
        let options = json!({
            "uid": uid,
            "resourceVersion": resource_version,
            "force": force,
            "fieldManager": field_manager,
            "fieldValidation": field_validation,
            "propagation": propagation,
            "gracePeriodSeconds": grace_period_seconds,
            "dryRun": dry_run,
        });
        Self::about(
            call,
            target,
            json!({"patchType": patch_type, "body": parsed(body), "options": without_defaults(options)}),
        )
    }

    pub fn confirm() -> Self {
        Self::new("cache.confirm", json!({}))
    }

    pub fn departure(owner: &Key) -> Self {
        Self::new("children.departure", json!(owner))
    }

    pub fn is_running(controller: &str) -> Self {
        Self::new("children.is-running", json!({"controller": controller}))
    }

    pub fn task(task: Task<'_>) -> Self {
        match task {
            Task::Sync(SyncRequest { owner, wanted, keep, options }) => {
                let mut named = json!(owner.key);
                json_patch::merge(
                    &mut named,
                    &json!({"version": owner.version, "uid": owner.uid, "deleting": owner.deleting}),
                );
                let wanted = wanted.iter().map(|Wanted { kind, namespaces, name, body, options }| {
                    let options = without_defaults(json!(options));
                    let details = json!({"namespaces": namespaces, "body": parsed(body), "options": options});
                    Self::about(SYNC, &Target::named(kind.clone(), "", name), details).details
                });
                Self::new(
                    SYNC,
                    json!({
                        "owner": without_defaults(named),
                        "wanted": Value::from_iter(wanted),
                        "keep": Value::from_iter(keep.iter().map(|key| without_defaults(json!(key)))),
                        "options": without_defaults(json!(options)),
                    }),
                )
            }
            Task::CleanUp(owner) => Self::new(CLEAN_UP, json!(owner)),
            Task::Ensure(EnsureRequest { target, body, options }) => {
                Self::about(ENSURE, target, json!({"body": body, "options": without_defaults(json!(options))}))
            }
        }
    }

    pub fn event(Notice { regarding, uid, warning, reason, message, options }: &Notice) -> Self {
        let mut details = json!({"uid": uid, "warning": warning, "reason": reason, "message": message});
        if *options != NoticeOptions::default() {
            details["options"] = without_defaults(json!(options));
        }
        Self::about("api.record-event", regarding, details)
    }

    pub fn secret(name: &str) -> Self {
        Self::new(SECRET, json!({"name": name}))
    }

    pub fn http(HttpRequest { method, url, headers, body, options }: &HttpRequest) -> Self {
        let HttpOptions { timeout_ms, follow_redirects } = *options;
        let body = (!body.is_empty()).then(|| Blob::readable(body));
        let options =
            without_defaults(json!({"timeoutMs": timeout_ms, "noRedirects": follow_redirects == Some(false)}));
        Self::new(HTTP, json!({"method": method, "url": url, "headers": headers, "body": body, "options": options}))
    }

    pub fn enqueue(Key { cluster, group, kind, namespace, name }: &Key, delay: Duration) -> Self {
        let mut key = json!({"cluster": cluster, "group": group, "kind": kind, "namespace": namespace, "name": name});
        key["delayMs"] = millis(delay).into();
        Self::new("runtime.enqueue", key)
    }

    pub fn measure(name: &str, labels: &[(String, String)], sample: MetricUpdate) -> Self {
        let (call, value) = match sample {
            MetricUpdate::AddToCounter(amount) => (COUNTER, amount),
            MetricUpdate::SetGauge(value) => (GAUGE, value),
        };
        Self::new(call, json!({"name": name, "labels": labels, "value": value}))
    }
}

pub fn outcome(result: &Result<Outcome, Fault>) -> Value {
    without_defaults(match result {
        Ok(Outcome::Done) => json!({"result": "done"}),
        Ok(Outcome::RequeueAfter(delay)) => json!({"result": "requeue-after", "delayMs": millis(*delay)}),
        Ok(Outcome::Error { failure, max_retries, min_delay }) => json!({
            "result": "error",
            "reason": failure.reason,
            "message": failure.message,
            "maxRetries": max_retries,
            "minDelayMs": Some(millis(*min_delay)).filter(|millis| *millis > 0),
        }),
        Ok(Outcome::Terminal(failure)) => {
            json!({"result": "terminal", "reason": failure.reason, "message": failure.message})
        }
        Err(Fault { kind: FaultKind::Timeout, .. }) => json!({"result": "timeout"}),
        Err(fault) => json!({"result": "trap", "message": fault.message}),
    })
}

fn parsed(body: &str) -> Value {
    serde_json::from_str(body).unwrap_or_else(|_| body.into())
}

fn without_defaults(mut object: Value) -> Value {
    let defaults = [Value::Null, json!(false), json!(""), json!([]), json!({})];
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !defaults.contains(value));
    }
    object
}
