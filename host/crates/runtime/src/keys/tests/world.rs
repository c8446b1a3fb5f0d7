//! A cache, an event buffer and guests around the key table, joined as the manager joins them.

use std::collections::BTreeMap;

use pintle_core::{Event, KindRef, Object, Query, pointer, request::Target, samples};
use serde_json::{Value, json};

use super::*;
use crate::events::{Cause, EventBuffer, PendingEvent};

pub struct World {
    pub sim: Sim,
    /// ConfigMaps, by name.
    pub objects: BTreeMap<String, Arc<Object>>,
    pub buffer: EventBuffer<u8>,
    version: u32,
}

/// What the host keeps of one reconcile.
pub struct Guest {
    pub key: Arc<Key>,
    looks: Looks,
    reads: Reads<u8>,
}

#[derive(Clone)]
pub struct Handle(pub Arc<Object>, Lent);

fn kind() -> KindRef {
    KindRef::new("", "v1", "ConfigMap")
}

pub fn object_key(name: &str) -> Key {
    Target::named(kind(), "", name).key()
}

impl World {
    pub fn with(names: &[&str]) -> Self {
        let mut world =
            Self { sim: Sim::new(BACKOFF), objects: BTreeMap::new(), buffer: Default::default(), version: 0 };
        names.iter().for_each(|name| world.edit(name, json!({})));
        world
    }

    /// Merges a patch into an object, or with null deletes it. The event waits in the buffer.
    pub fn post(&mut self, name: &str, patch: Value) {
        self.version += 1;
        let old = self.objects.remove(name);
        if patch.is_null() {
            return old.into_iter().for_each(|object| self.push(Event::Delete { object, final_state_unknown: false }));
        }
        let created = || json!({"metadata": {"name": name, "uid": self.version.to_string()}});
        let mut body = old.as_ref().map_or_else(created, |old| old.decode().unwrap());
        json_patch::merge(&mut body, &patch);
        body["metadata"]["resourceVersion"] = self.version.to_string().into();
        let new = samples::config_map(body);
        self.objects.insert(name.into(), new.clone());
        self.push(match old {
            Some(old) => Event::Update { old, new },
            None => Event::Create { object: new, initial_list: false },
        });
    }

    fn push(&mut self, event: Event) {
        self.sim.now += Duration::from_micros(1);
        if let Some(merged) = self.buffer.push(&0, &event, self.sim.now) {
            self.sim.table.add_for_merge(0, object_key(event.object().name()), merged, &event, self.sim.now);
        }
    }

    /// Handles the next event, behind a predicate that `passes` some. False if there is none.
    pub fn dispatch(&mut self, passes: impl FnOnce(&Event) -> bool) -> bool {
        let (table, now) = (&mut self.sim.table, self.sim.now);
        let Some(PendingEvent { source, event, cause: Cause::Change(changes) }) = self.buffer.pop(now) else {
            return false;
        };
        let readers = table.records.subscriptions().concerned(&source, &event);
        if passes(&event) {
            let keys = readers.keys().map(|key| Key::clone(key)).collect();
            let trigger = Trigger { source, object: Arc::new(object_key(event.object().name())), event, changes };
            table.add_for_event(&trigger, keys, readers, now, |_| {});
        } else if !readers.is_empty() {
            table.records.note_hidden(&source, &event);
        }
        true
    }

    pub fn edit(&mut self, name: &str, patch: Value) {
        self.post(name, patch);
        while self.dispatch(|_| true) {}
    }

    /// Of the next key that is due.
    pub fn start(&mut self) -> Option<Guest> {
        self.sim.now += Duration::from_micros(1);
        Some(Guest { key: self.sim.start()?.0, looks: Looks::default(), reads: Reads::default() })
    }

    /// Queues the key unless it is queued already.
    pub fn start_key(&mut self, key: &Arc<Key>) -> Guest {
        match self.sim.due_in(key) {
            Some(delay) => self.sim.now += delay,
            None => self.sim.add(key, High, NOW),
        }
        self.start().filter(|guest| guest.key == *key).expect("no other key is due")
    }

    pub fn finish(&mut self, Guest { key, looks, reads }: Guest, result: Result) {
        self.sim.table.records.narrow(&key, reads.narrow(looks));
        self.sim.finish(&key, result);
    }

    /// One run of `key(0)`, which succeeds.
    pub fn run(&mut self, reconcile: impl FnOnce(&mut Self, &mut Guest)) {
        let mut guest = self.start_key(&key(0));
        reconcile(self, &mut guest);
        self.finish(guest, DONE);
    }

    /// Whether `key(0)` is queued after this edit.
    pub fn wakes(&mut self, name: &str, patch: Value) -> bool {
        self.edit(name, patch);
        self.sim.due_in(&key(0)).is_some()
    }

    pub fn matching(&self, labels: &str) -> Vec<Arc<Object>> {
        self.objects.values().filter(|object| query(labels).matches(object)).cloned().collect()
    }

    pub fn get(&mut self, guest: &mut Guest, name: &str) -> Option<Handle> {
        let found = Vec::from_iter(self.objects.get(name).cloned());
        self.read(guest, topic(&Object::sort_key_of("", name)), found).pop()
    }

    pub fn list(&mut self, guest: &mut Guest, labels: &str) -> Vec<Handle> {
        self.read(guest, Topic::List { source: 0, query: Arc::new(query(labels)) }, self.matching(labels))
    }

    fn read(&mut self, guest: &mut Guest, topic: Topic<u8>, found: Vec<Arc<Object>>) -> Vec<Handle> {
        self.sim.table.records.subscribe_to_fields(&guest.key, topic.clone()).unwrap();
        guest.reads.note_tracked(guest.looks.next_read().unwrap(), &kind(), Some(topic));
        guest.looks.add_read(&found).zip(found).map(|(lent, object)| Handle(object, lent)).collect()
    }

    pub fn write(&mut self, guest: &mut Guest, name: &str, patch: Value) {
        guest.note_uncached(name);
        self.post(name, patch);
        let events = Fingerprint::of_write(&ObjectVersion::of_version(&self.objects[name]), true);
        self.sim.table.records.expect(&guest.key, events, WriteEffect::Changed, Vec::new());
    }
}

fn query(labels: &str) -> Query {
    Query { labels: labels.parse().unwrap(), ..Query::default() }
}

impl Guest {
    pub fn look(&mut self, Handle(object, lent): &Handle, look: Look<'_>) -> Option<String> {
        self.looks.note(*lent, look);
        answer(object, look)
    }

    /// With no name, for a live list.
    pub fn note_uncached(&mut self, name: &str) {
        self.reads.note_uncached(&Target::named(kind(), "", name));
    }
}

/// What a guest would be told.
pub fn answer(object: &Object, look: Look<'_>) -> Option<String> {
    match look {
        Look::Identity => Some(format!("{} {}", object.name(), object.uid())),
        Look::Label(key) => object.label(key).map(Into::into),
        Look::Annotation(key) => object.details().annotations.remove(key),
        Look::Field(path) => pointer(&object.json(), path).map(Into::into),
        Look::Whole => Some(object.json().into()),
    }
}

pub fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

/// A change that nothing looks at.
pub fn noise() -> Value {
    json!({"metadata": {"annotations": {"noise": fastrand::u64(..).to_string()}}})
}
