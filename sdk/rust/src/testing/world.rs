//! The backend of a test: the host's imports, over the store.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::children::Family;
use super::handle::Json;
use super::outside::Outside;
use super::store::Store;
use super::{apply, edits};
use crate::backend::{
    Backend, Child, Edit, Ensured, Entry, Level, Note, Owner, ReadOptions, ServedKind, Source, Subject, SyncOptions,
    Target, Verb, WriteOptions,
};
use crate::controller::Declarations;
use crate::model::{AnyObject, Error, Event, Key, Object, Result, Selector, http};

pub const CONTROLLER_NAME: &str = "test";

/// 2030-01-01T00:00:00Z.
const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// A read or write that the plugin is about to make.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// `get`, `list`, `create`, `update`, `apply`, `patch` or `delete`.
    pub verb: &'static str,
    /// With no name for a list.
    pub key: Key,
    /// Empty: the one that the server prefers.
    pub version: String,
    pub subresource: String,
    /// A read from the cache, which would cost no request.
    pub cached: bool,
    pub dry_run: bool,
}

/// A Kubernetes Event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordedEvent {
    pub regarding: Key,
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

type Hook = Rc<dyn Fn(&Request) -> Result<()>>;

#[derive(Default)]
pub struct World {
    state: RefCell<State>,
    pub elapsed: Cell<Duration>,
}

#[derive(Default)]
pub struct State {
    pub store: Store,
    pub frozen: Option<BTreeMap<Key, Value>>,
    /// The keys that found the frozen cache stale. Their cached reads go to the server.
    pub bypassing: BTreeSet<Key>,
    /// When each owner that was never seen to go was first missed.
    pub missed_since: BTreeMap<Key, Duration>,
    pub run: Run,
    pub served: Vec<ServedKind>,
    pub config: Value,
    pub hook: Option<Hook>,
    pub writes: Vec<String>,
    pub events: Vec<RecordedEvent>,
    pub log: Vec<(Level, String)>,
    pub enqueued: Vec<(Key, Duration)>,
    pub metrics: BTreeMap<String, f64>,
    pub outside: Outside,
    random_blocks: u64,
}

/// The reconcile in progress.
#[derive(Default)]
pub struct Run {
    key: Key,
    pub declared: Rc<Declarations>,
    /// The owners whose children it has synced.
    pub synced: BTreeSet<Key>,
    changes: Option<Vec<Event>>,
    cached_reads: Vec<CachedRead>,
    written: BTreeSet<Key>,
}

impl Run {
    pub fn new(key: Key, declared: Rc<Declarations>, changes: Option<Vec<Event>>) -> Self {
        Self { key, declared, changes, ..Self::default() }
    }
}

struct CachedRead {
    verb: &'static str,
    target: Target,
    options: ReadOptions,
    answer: Vec<Object>,
}

impl World {
    pub fn state(&self) -> RefMut<'_, State> {
        self.state.borrow_mut()
    }

    pub fn time(&self) -> Timestamp {
        START + self.elapsed.get()
    }

    fn intercept(&self, verb: &'static str, target: &Target, cached: bool, dry_run: bool) -> Result<()> {
        let (version, subresource) = (target.kind.version.clone(), target.subresource.clone());
        let request = Request { verb, key: target.key(), version, subresource, cached, dry_run };
        let hook = self.state().hook.clone();
        hook.map_or(Ok(()), |hook| hook(&request))
    }

    pub fn last_applied(&self, object: &Object) -> Value {
        self.state().store.last_applied(object.uid())
    }

    pub fn read(
        &self,
        verb: &'static str,
        from: Source,
        target: &Target,
        options: &ReadOptions,
    ) -> Result<Vec<Object>> {
        self.intercept(verb, target, from == Source::Cache, false)?;
        let state = self.state();
        let frozen =
            state.frozen.as_ref().filter(|_| from == Source::Cache && !state.bypassing.contains(&state.run.key));
        select(frozen.unwrap_or(&state.store.objects), verb, target, options)
    }

    /// A read by the plugin itself, which `confirm` checks if it was from the cache.
    fn read_and_note(
        &self,
        verb: &'static str,
        from: Source,
        target: &Target,
        options: &ReadOptions,
    ) -> Result<Vec<Object>> {
        let answer = self.read(verb, from, target, options)?;
        if from == Source::Cache {
            let read = CachedRead { verb, target: target.clone(), options: options.clone(), answer: answer.clone() };
            self.state().run.cached_reads.push(read);
        }
        Ok(answer)
    }

    fn change<T>(
        &self,
        verb: &'static str,
        target: &Target,
        dry_run: bool,
        change: impl FnOnce(&mut Store) -> Result<T>,
    ) -> Result<T> {
        let subresource =
            if target.subresource.is_empty() { String::new() } else { format!(" {}", target.subresource) };
        let suffix = if dry_run { " (dry run)" } else { "" };
        self.state().writes.push(format!("{verb} {}{subresource}{suffix}", target.key()));
        self.intercept(verb, target, false, dry_run)?;
        let State { store, run, .. } = &mut *self.state();
        if dry_run {
            return change(&mut store.clone());
        }
        change(store).inspect(|_| _ = run.written.insert(target.key()))
    }
}

impl Backend for World {
    fn get(&self, from: Source, target: &Target, options: &ReadOptions) -> Result<Option<Object>> {
        if from == Source::Server && !(options.label_selector.is_empty() && options.field_selector.is_empty()) {
            return Err(Error::new("InvalidArgument", "a live get takes no selectors"));
        }
        Ok(self.read_and_note("get", from, target, options)?.pop())
    }

    fn list(&self, from: Source, target: &Target, options: &ReadOptions) -> Result<Vec<Object>> {
        self.read_and_note("list", from, target, options)
    }

    fn kinds(&self, _cluster: &str, group: Option<&str>) -> Result<Vec<ServedKind>> {
        let mut served = self.state().served.clone();
        served.retain(|it| group.is_none_or(|group| it.kind.group == group));
        served.sort_by_key(|it| (it.kind.group.clone(), it.kind.kind.clone()));
        Ok(served)
    }

    fn stale_groups(&self, _cluster: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn confirm(&self) -> Result<bool> {
        let State { store, run, bypassing, enqueued, .. } = &mut *self.state();
        let versions = |objects: &[Object]| -> Vec<_> {
            let by_others = objects.iter().filter(|it| !run.written.contains(&it.key()));
            by_others.map(|it| it.resource_version().to_owned()).collect()
        };
        for CachedRead { verb, target, options, answer } in &run.cached_reads {
            if versions(answer) != versions(&select(&store.objects, verb, target, options)?) {
                let rerun = (run.key.clone(), Duration::ZERO);
                if !enqueued.contains(&rerun) {
                    enqueued.push(rerun);
                }
                bypassing.insert(run.key.clone());
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn changes(&self) -> Option<Vec<Event>> {
        self.state().run.changes.clone()
    }

    fn discard_changes(&self) {
        self.state().run.changes = None;
    }

    fn write(&self, verb: Verb, target: &Target, body: &str, options: &WriteOptions) -> Result<Object> {
        let name = match verb {
            Verb::Create => "create",
            Verb::Update => "update",
            Verb::Apply => "apply",
            Verb::MergePatch | Verb::JsonPatch | Verb::StrategicPatch => "patch",
        };
        let body = serde_json::from_str(body)?;
        let mut stored =
            self.change(name, target, options.dry_run, |store| store.write(verb, target, body, options, self.time()))?;
        if options.dry_run {
            let version =
                self.state().store.objects.get(&target.key()).map(|old| old["metadata"]["resourceVersion"].clone());
            json_patch::merge(&mut stored, &json!({ "metadata": { "resourceVersion": version } }));
        }
        Ok(Object::new(Json::new(&target.cluster, stored)))
    }

    fn delete(&self, target: &Target, options: &WriteOptions) -> Result<()> {
        self.change("delete", target, options.dry_run, |store| store.delete(&target.key(), options, self.time()))
    }

    fn record_event(&self, target: &Target, _uid: &str, note: &Note) -> Result<()> {
        let (warning, reason, message) = (note.warning, note.reason.into(), note.message.into());
        self.state().events.push(RecordedEvent { regarding: target.key(), warning, reason, message });
        Ok(())
    }

    fn sync(&self, owner: &Owner, wanted: Vec<Child>, keep: Vec<Key>, options: SyncOptions) -> Result<Vec<Entry>> {
        Family::new(self, owner).sync(&wanted, &keep, &options)
    }

    fn clean_up(&self, owner: &Key) -> Result<()> {
        Family::new(self, &Owner::of_key(owner)).clean_up()
    }

    fn edit(&self, subject: &Subject, edit: Edit) -> Result<Option<Object>> {
        edits::edit(subject, edit)
    }

    fn ensure(&self, target: &Target, body: &str, options: &WriteOptions) -> Result<Ensured> {
        apply::ensure(self, target, body, options)
    }

    fn http(&self, request: http::Request) -> Result<http::Response> {
        self.exchange(request)
    }

    fn controller_name(&self) -> String {
        CONTROLLER_NAME.into()
    }

    fn config(&self) -> String {
        self.state().config.to_string()
    }

    fn secret(&self, name: &str) -> Result<Vec<u8>> {
        self.read_secret(name)
    }

    fn log(&self, level: Level, message: &str, fields: &[(&str, &str)]) {
        let line = fields.iter().fold(message.to_owned(), |line, (key, value)| format!("{line} {key}={value}"));
        // The test harness shows it if the test fails.
        eprintln!("{level:?}: {line}");
        self.state().log.push((level, line));
    }

    fn now(&self) -> u64 {
        self.time().as_nanosecond().try_into().expect("the clock is before the year 2554")
    }

    /// They look random, and are the same in every run.
    fn random_bytes(&self, count: u32) -> Vec<u8> {
        let blocks = std::iter::repeat_with(|| {
            let mut state = self.state();
            state.random_blocks += 1;
            Sha256::digest(state.random_blocks.to_le_bytes())
        });
        blocks.flatten().take(count as usize).collect()
    }

    fn enqueue(&self, key: &Key, delay: Duration) -> Result<()> {
        self.state().enqueued.push((key.clone(), delay));
        Ok(())
    }

    fn add_to_counter(&self, name: &str, labels: &[(&str, &str)], amount: f64) -> Result<()> {
        *self.state().metrics.entry(series(name, labels)).or_default() += amount;
        Ok(())
    }

    fn set_gauge(&self, name: &str, labels: &[(&str, &str)], value: f64) -> Result<()> {
        self.state().metrics.insert(series(name, labels), value);
        Ok(())
    }
}

impl Target {
    pub(super) fn key(&self) -> Key {
        Key::new(&self.kind, &self.namespace, &self.name).in_cluster(&self.cluster)
    }
}

pub fn series(name: &str, labels: &[(&str, &str)]) -> String {
    format!("{name}{:?}", labels.iter().copied().collect::<BTreeMap<_, _>>())
}

fn select(objects: &BTreeMap<Key, Value>, verb: &str, target: &Target, options: &ReadOptions) -> Result<Vec<Object>> {
    let labels = Selector::parse(&options.label_selector)?;
    let mut found = Vec::new();
    for (key, value) in objects {
        let addressed = (key.name == target.name || verb == "list")
            && (key.namespace == target.namespace || (verb == "list" && target.namespace.is_empty()))
            && (key.cluster == target.cluster && target.kind.matches(&key.kind()));
        if !addressed || !fields_match(&options.field_selector, value)? {
            continue;
        }
        let metadata =
            json!({ "apiVersion": value["apiVersion"], "kind": value["kind"], "metadata": value["metadata"] });
        let object = Object::new(Json::new(&key.cluster, if options.metadata_only { &metadata } else { value }));
        found.extend(labels.matches(object.labels()).then_some(object));
    }
    Ok(found)
}

fn fields_match(selector: &str, object: &Value) -> Result<bool> {
    selector.split(',').filter(|term| !term.is_empty()).try_fold(true, |so_far, term| {
        let invalid = || Error::new("InvalidArgument", format!("bad field selector {selector:?}"));
        let (path, wanted) = term.split_once("==").or_else(|| term.split_once('=')).ok_or_else(invalid)?;
        let found = match path.trim_end_matches('!').split('.').fold(object, |value, field| &value[field]) {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        Ok(so_far && (found == wanted) != path.ends_with('!'))
    })
}
