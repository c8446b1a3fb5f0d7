//! The backend of a replay. It spells each call as the host's recorder does, and follows the same
//! rules as `pintle replay`, which docs/recordings.md lays down.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Call, Departure, File};
use crate::backend::{
    Backend, Body, Child, Edit, Ensured, Entry, Level, Note, Owner, ReadOptions, ServedKind, Source, Subject,
    SyncOptions, Target, Verb, WriteOptions,
};
use crate::model::{Error, Key, Kind, Object, Result, Selector, http};
use crate::testing::edits;
use crate::testing::handle::Json;

const CLOCK: &str = "runtime.now";
const RANDOM: &str = "runtime.random-bytes";
const COUNTER: &str = "runtime.add-to-counter";
const GAUGE: &str = "runtime.set-gauge";
/// A replay may make more or fewer of these.
const INCIDENTAL: [&str; 6] = [CLOCK, RANDOM, COUNTER, GAUGE, "runtime.log", "runtime.monotonic-now"];
/// How far the clock moves when it is read more often than was recorded.
const TICK_NANOS: u64 = 1_000_000;

pub struct Player {
    file: Rc<File>,
    /// The place after the last call that had to come in order, and after the last of each other kind.
    next: Cell<usize>,
    next_incidental: RefCell<BTreeMap<&'static str, usize>>,
    clock: Cell<u64>,
    random_blocks: Cell<u64>,
    /// Set once the replay is over, though the reconcile runs on.
    end: RefCell<Option<Result<Option<Departure>>>>,
}

impl Player {
    pub fn new(file: Rc<File>) -> Result<Self> {
        let start = file.recorded_at.parse::<Timestamp>().ok().and_then(|time| time.as_nanosecond().try_into().ok());
        let clock = Cell::new(start.ok_or_else(|| damaged("recordedAt"))?);
        let (next, next_incidental, random_blocks, end) = Default::default();
        Ok(Self { file, next, next_incidental, clock, random_blocks, end })
    }

    pub fn finish(&self, outcome: Value) -> Result<Option<Departure>> {
        self.end.take().unwrap_or_else(|| Ok(self.compare(json!({"outcome": outcome})).err()))
    }

    /// The place of the step that must come next, if this is it.
    fn compare(&self, replayed: Value) -> Result<usize, Departure> {
        let File { calls, outcome, redacted, .. } = &*self.file;
        let mut rest = calls.iter().enumerate().skip(self.next.get());
        let (after, recorded) = match rest.find(|(_, call)| !INCIDENTAL.contains(&call.call.as_str())) {
            Some((place, call)) => (place, step(&call.call, call.question.clone())),
            None => (calls.len(), json!({"outcome": outcome})),
        };
        if recorded == replayed { Ok(after) } else { Err(Departure { after, recorded, replayed, redacted: *redacted }) }
    }

    fn ask<T>(&self, call: &str, question: Value, load: impl FnOnce(&Value) -> Option<T>) -> Result<T> {
        let timed_out = self.file.outcome["result"] == "timeout";
        let end = match self.compare(step(call, question)) {
            Ok(place) if self.end.borrow().is_none() => {
                self.next.set(place + 1 + self.file.calls[place].steps);
                match &self.file.calls[place] {
                    recorded if recorded.unanswered && timed_out => Ok(None),
                    recorded => match load(answer(recorded)?) {
                        Some(answer) => return Ok(answer),
                        None => Err(damaged(&format!("answer to call {}", place + 1))),
                    },
                }
            }
            compared => Ok(compared.err().filter(|it| !(timed_out && it.after == self.file.calls.len()))),
        };
        self.end.borrow_mut().get_or_insert(end);
        Err(Error::new("Unreachable", "the replay has ended"))
    }

    fn incidental(&self, call: &'static str, question: Value) -> Option<&Call> {
        let (mut places, question) = (self.next_incidental.borrow_mut(), without_defaults(question));
        let from = self.next.get().max(places.get(call).copied().unwrap_or(0));
        let rest = self.file.calls.iter().enumerate().skip(from);
        let (place, found) = rest
            .take_while(|(_, it)| INCIDENTAL.contains(&it.call.as_str()))
            .find(|(_, it)| it.call == call && it.question == question)?;
        places.insert(call, place + 1);
        Some(found)
    }

    fn measure(&self, call: &'static str, name: &str, labels: &[(&str, &str)], value: f64) -> Result<()> {
        let recorded = self.incidental(call, json!({"name": name, "labels": labels, "value": value}));
        recorded.map_or(Ok(()), |call| answer(call).map(drop))
    }
}

impl Backend for Player {
    fn get(&self, from: Source, target: &Target, options: &ReadOptions) -> Result<Option<Object>> {
        let call = if from == Source::Cache { "cache.get" } else { "api.get" };
        self.ask(call, about(target, json!({"options": options})), |found| optional_object(&target.cluster, found))
    }

    fn list(&self, from: Source, target: &Target, options: &ReadOptions) -> Result<Vec<Object>> {
        let call = if from == Source::Cache { "cache.list-objects" } else { "api.list-objects" };
        let question = about(target, json!({"options": options}));
        self.ask(call, question, |found| found.as_array()?.iter().map(|it| object(&target.cluster, it)).collect())
    }

    fn kinds(&self, cluster: &str, group: Option<&str>) -> Result<Vec<ServedKind>> {
        let question = json!({"cluster": cluster, "groups": group.as_slice()});
        self.ask("cache.kinds", question, |kinds| kinds.as_array()?.iter().map(served_kind).collect())
    }

    fn stale_groups(&self, cluster: &str) -> Result<Vec<String>> {
        self.ask("cache.stale-groups", json!({"cluster": cluster}), read)
    }

    fn confirm(&self) -> Result<bool> {
        self.ask("cache.confirm", json!({}), read)
    }

    /// The host tells a reconcile that it records of no changes either.
    fn changes(&self) -> Option<Vec<crate::model::Event>> {
        None
    }

    fn discard_changes(&self) {}

    fn write(&self, verb: Verb, target: &Target, body: &str, options: &WriteOptions) -> Result<Object> {
        let (call, patch_type) = match verb {
            Verb::Create => ("api.create", ""),
            Verb::Update => ("api.update", ""),
            Verb::Apply => ("api.apply", ""),
            Verb::MergePatch => ("api.patch", "merge"),
            Verb::JsonPatch => ("api.patch", "json-patch"),
            Verb::StrategicPatch => ("api.patch", "strategic"),
        };
        let body: Value = serde_json::from_str(body)?;
        let question = about(target, json!({"patchType": patch_type, "body": body, "options": options}));
        self.ask(call, question, |stored| object(&target.cluster, stored))
    }

    fn delete(&self, target: &Target, options: &WriteOptions) -> Result<()> {
        // The reason is only for the log.
        let options = WriteOptions { reason: String::new(), ..options.clone() };
        self.ask("api.delete", about(target, json!({"options": options})), |_| Some(()))
    }

    fn record_event(&self, target: &Target, uid: &str, note: &Note) -> Result<()> {
        let details = json!({"uid": uid, "warning": note.warning, "reason": note.reason, "message": note.message});
        self.ask("api.record-event", about(target, details), |_| Some(()))
    }

    fn sync(&self, owner: &Owner, wanted: Vec<Child>, keep: Vec<Key>, options: SyncOptions) -> Result<Vec<Entry>> {
        let Owner { key, version, uid, deleting } = owner;
        let question = json!({
            "owner": with_key(key, json!({"version": version, "uid": uid, "deleting": deleting})),
            "wanted": wanted.iter().map(child).collect::<Result<Value>>()?,
            "keep": Value::from_iter(keep.iter().map(|key| with_key(key, json!({})))),
            "options": options,
        });
        self.ask("children.sync", question, |entries| entries.as_array()?.iter().map(entry).collect())
    }

    fn clean_up(&self, owner: &Key) -> Result<()> {
        self.ask("children.clean-up", with_key(owner, json!({})), |_| Some(()))
    }

    fn edit(&self, subject: &Subject, edit: Edit) -> Result<Option<Object>> {
        edits::edit(subject, edit)
    }

    fn ensure(&self, target: &Target, body: &str, options: &WriteOptions) -> Result<Ensured> {
        let body: Value = serde_json::from_str(body)?;
        self.ask("edits.ensure", about(target, json!({"body": body, "options": options})), |it| {
            Some(Ensured {
                object: optional_object(&target.cluster, &it["object"])?,
                written: it["written"] == true,
                differences: read::<Option<_>>(&it["differences"])?.unwrap_or_default(),
            })
        })
    }

    fn http(&self, request: http::Request) -> Result<http::Response> {
        let http::Request { method, url, headers, body, timeout, follow_redirects } = request;
        let options = without_defaults(json!({"timeoutMs": timeout.map(millis), "noRedirects": !follow_redirects}));
        let body = (!body.is_empty()).then(|| blob(body));
        let question = json!({"method": method, "url": url, "headers": headers, "body": body, "options": options});
        self.ask("http.send", question, |it| {
            Some(http::Response {
                status: read(&it["status"])?,
                headers: read(&it["headers"])?,
                body: bytes(&it["body"])?,
            })
        })
    }

    fn controller_name(&self) -> String {
        self.file.controller.clone()
    }

    fn config(&self) -> String {
        self.file.config.to_string()
    }

    fn secret(&self, name: &str) -> Result<Vec<u8>> {
        self.ask("runtime.secret", json!({"name": name}), bytes)
    }

    fn log(&self, level: Level, message: &str, fields: &[(&str, &str)]) {
        // The test harness shows it if the test fails.
        eprintln!("{level:?}: {message} {fields:?}");
    }

    fn now(&self) -> u64 {
        let recorded = self.incidental(CLOCK, json!({})).and_then(|call| call.answer.as_str()?.parse().ok());
        self.clock.set(recorded.unwrap_or(self.clock.get() + TICK_NANOS));
        self.clock.get()
    }

    fn random_bytes(&self, count: u32) -> Vec<u8> {
        let recorded = self.incidental(RANDOM, json!({"count": count})).and_then(|call| bytes(&call.answer));
        let block = || Sha256::digest(self.random_blocks.replace(self.random_blocks.get() + 1).to_le_bytes());
        recorded.unwrap_or_else(|| std::iter::repeat_with(block).flatten().take(count as usize).collect())
    }

    fn enqueue(&self, key: &Key, delay: Duration) -> Result<()> {
        self.ask("runtime.enqueue", with_key(key, json!({"delayMs": millis(delay)})), |_| Some(()))
    }

    fn add_to_counter(&self, name: &str, labels: &[(&str, &str)], amount: f64) -> Result<()> {
        self.measure(COUNTER, name, labels, amount)
    }

    fn set_gauge(&self, name: &str, labels: &[(&str, &str)], value: f64) -> Result<()> {
        self.measure(GAUGE, name, labels, value)
    }
}

fn about(target: &Target, mut details: Value) -> Value {
    let Target { cluster, kind: Kind { group, version, kind }, namespace, name, subresource } = target;
    let names = ["cluster", "group", "version", "kind", "namespace", "name", "subresource"];
    for (name, value) in names.into_iter().zip([cluster, group, version, kind, namespace, name, subresource]) {
        details[name] = value.as_str().into();
    }
    details
}

fn with_key(Key { cluster, group, kind, namespace, name }: &Key, mut details: Value) -> Value {
    let key = json!({"cluster": cluster, "group": group, "kind": kind, "namespace": namespace, "name": name});
    json_patch::merge(&mut details, &key);
    without_defaults(details)
}

fn child(Child { body, namespaces }: &Child) -> Result<Value> {
    let Body { cluster, kind, name, copy, json } = body;
    let target = Target { cluster: cluster.into(), kind: kind.clone(), name: name.into(), ..Target::default() };
    let (body, options) = (serde_json::from_str::<Value>(json)?, without_defaults(json!({"copy": copy})));
    Ok(without_defaults(about(&target, json!({"namespaces": namespaces, "body": body, "options": options}))))
}

/// A call in the form in which it is compared.
fn step(call: &str, question: Value) -> Value {
    let mut question = without_defaults(question);
    // The host sorts the terms of a selector, and the values of each.
    if let Some(Value::String(text)) = question.pointer_mut("/options/labelSelector") {
        *text = sorted_labels(text);
    }
    if let Some(Value::String(text)) = question.pointer_mut("/options/fieldSelector") {
        *text = sorted(text.split(',').map(|term| term.trim_start().replacen("==", "=", 1)));
    }
    // A stand-in can make text of a body that was none.
    if let Some(body) = bytes(&question["body"]).filter(|_| call == "http.send") {
        question["body"] = blob(body);
    }
    json!({"call": call, "question": question})
}

fn sorted_labels(selector: &str) -> String {
    let spelt = Selector::parse(selector).map_or_else(|_| selector.into(), |selector| selector.to_string());
    let mut in_set = false;
    let terms = spelt.split(|c| {
        in_set = c == '(' || (in_set && c != ')');
        c == ',' && !in_set
    });
    let sort_values = |term: &str| {
        let Some((test, values)) = term.trim_end_matches(')').split_once('(') else { return term.to_owned() };
        let term = format!("{test}({})", sorted(values.split(',').map(Into::into)));
        // A value that was there twice may leave just one.
        Selector::parse(&term).map_or(term, |selector| selector.to_string())
    };
    sorted(terms.map(sort_values))
}

fn sorted(parts: impl Iterator<Item = String>) -> String {
    Vec::from_iter(BTreeSet::from_iter(parts)).join(",")
}

fn answer(Call { answer, error, unanswered, .. }: &Call) -> Result<&Value> {
    if *unanswered {
        return Err(Error::new("Unreachable", "no answer was recorded"));
    }
    refusal(error).map_or(Ok(answer), Err)
}

fn refusal(error: &Value) -> Option<Error> {
    let refusal = Error::new(error["reason"].as_str()?, error["message"].as_str().unwrap_or_default());
    let refusal = refusal.with_code(read(&error["code"]).unwrap_or_default());
    Some(match error["retryAfterMs"].as_u64() {
        Some(millis) => refusal.retry_after(Duration::from_millis(millis)),
        None => refusal,
    })
}

fn entry(it: &Value) -> Option<Entry> {
    let key = key(&it["key"]);
    let object = optional_object(&key.cluster, &it["object"])?;
    Some(Entry { key, state: read(&it["state"])?, object, error: refusal(&it["error"]) })
}

pub fn key(it: &Value) -> Key {
    let part = |name: &str| it[name].as_str().unwrap_or_default().to_owned();
    let [cluster, group, kind, namespace, name] = ["cluster", "group", "kind", "namespace", "name"].map(part);
    Key { cluster, group, kind, namespace, name }
}

fn optional_object(cluster: &str, value: &Value) -> Option<Option<Object>> {
    if value.is_null() { Some(None) } else { object(cluster, value).map(Some) }
}

fn object(cluster: &str, value: &Value) -> Option<Object> {
    let is_object = value["apiVersion"].is_string() && value["kind"].is_string();
    is_object.then(|| Object::new(Json::new(cluster, value)))
}

fn served_kind(it: &Value) -> Option<ServedKind> {
    Some(ServedKind {
        kind: Kind::new(it["group"].as_str()?, it["versions"][0].as_str()?, it["kind"].as_str()?),
        plural: read(&it["plural"])?,
        namespaced: read(&it["namespaced"])?,
        versions: read(&it["versions"])?,
        verbs: read(&it["verbs"])?,
        crd_labels: read(&it["crdLabels"])?,
        stale: read(&it["stale"])?,
        granted: read(&it["granted"])?,
        forbidden: read(&it["forbidden"])?,
        synced: read(&it["synced"])?,
    })
}

fn read<T: for<'a> Deserialize<'a>>(value: &Value) -> Option<T> {
    T::deserialize(value).ok()
}

fn blob(bytes: Vec<u8>) -> Value {
    match String::from_utf8(bytes) {
        Ok(text) => json!({"text": text}),
        Err(binary) => json!({"base64": ByteString(binary.into_bytes())}),
    }
}

fn bytes(blob: &Value) -> Option<Vec<u8>> {
    blob["text"].as_str().map(Into::into).or_else(|| Some(read::<ByteString>(&blob["base64"])?.0))
}

fn damaged(part: &str) -> Error {
    Error::new("InvalidRecording", format!("the recording is damaged: its {part} cannot be read"))
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

pub fn without_defaults(mut object: Value) -> Value {
    let defaults = [Value::Null, json!(false), json!(""), json!([]), json!({})];
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !defaults.contains(value));
    }
    object
}
