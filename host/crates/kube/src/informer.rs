//! A cache of one resource that many controllers read, and whose changes they all hear of.
//!
//! The reflector feeds it. Listeners hear of a change under the same lock that makes it, so no
//! read can see a version that they have not been told of.

use std::{
    collections::{HashSet, VecDeque},
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::{Mutex, RwLock};
use pintle_core::{
    ApiError, Event, Object, ObjectVersion, Projection, Query, Resource, reason, status::InformerStatus,
};
use smol_str::SmolStr;
use tokio::{sync::watch, time::Instant};

use crate::{store::Store, unseen::Unseen};

/// How many of the latest changes [`Informer::has_seen`] remembers.
const RECENT_CHANGES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InformerSpec {
    pub resource: Arc<Resource>,
    pub query: Query,
    pub projection: Projection,
}

impl InformerSpec {
    /// Whether an informer of this spec can answer for one of `wanted`.
    pub fn covers(&self, wanted: &Self) -> bool {
        // Field terms that the server has not applied are checked against the stored JSON.
        let can_check_fields =
            || !self.projection.metadata_only || wanted.query.fields.beyond(&self.query.fields).reads_only_metadata();
        self.resource == wanted.resource
            && self.projection.covers(wanted.projection)
            && self.query.covers(&wanted.query)
            && can_check_fields()
    }
}

/// Never reused in one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct InformerId(pub u64);

/// Called with the informer locked: it must be quick, and must not call back.
pub trait Listener: Send + Sync {
    /// The first list sends none of these; take a [`Informer::snapshot`] once it is synced.
    fn on_event(&self, event: &Event);

    /// It synced, failed, recovered or went. `reads_changed` if reads now have another answer.
    fn on_state(&self, reads_changed: bool);

    /// Follows the events of each list but the first.
    fn on_relist(&self, _relist: &Relist) {}
}

/// What the events of a list cannot tell.
pub struct Relist {
    /// These changed, and their generation did not rise. As a rule only their status or metadata did, but a
    /// restored etcd undoes writes and gives out generations again, and need not give itself away.
    pub doubtful: Vec<Arc<Object>>,
    /// The server is known to have gone back in time.
    pub is_rewound: bool,
}

pub struct Informer {
    id: InformerId,
    spec: InformerSpec,
    started: Instant,
    state: RwLock<State>,
    changes: watch::Sender<()>,
    last_contact: Mutex<Instant>,
}

#[derive(Default)]
struct State {
    store: Store,
    unseen: Unseen,
    lists: u64,
    failure: Option<WatchFailure>,
    /// The server has gone back in time, and the next list has yet to come.
    is_outdated: bool,
    gone: bool,
    listeners: Vec<Weak<dyn Listener>>,
    /// Hashes of UID and resource version, which is empty for a deletion.
    recent: VecDeque<u64>,
    hasher: RandomState,
}

/// Why the last list or watch failed.
#[derive(Clone, PartialEq)]
pub(crate) struct WatchFailure {
    pub error: ApiError,
    /// It is likely to end soon, so reads go on from the last state.
    pub is_passing: bool,
}

impl Informer {
    pub(crate) fn new(spec: InformerSpec) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (id, now) = (InformerId(NEXT_ID.fetch_add(1, Ordering::Relaxed)), Instant::now());
        Self {
            id,
            spec,
            started: now,
            state: RwLock::default(),
            changes: watch::Sender::new(()),
            last_contact: now.into(),
        }
    }

    pub fn id(&self) -> InformerId {
        self.id
    }

    pub fn spec(&self) -> &InformerSpec {
        &self.spec
    }

    /// What each plugin that listens would hold, if they split the store evenly.
    pub fn bytes_per_listener(&self) -> usize {
        let state = self.state.read();
        state.store.bytes() / state.listeners.iter().filter(|listener| listener.strong_count() > 0).count().max(1)
    }

    /// It listens until it is dropped.
    pub fn listen(&self, listener: Weak<dyn Listener>) {
        let listeners = &mut self.state.write().listeners;
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(listener);
    }

    /// Ticks on every change of content or state.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Its kind is no longer served, and it will never answer again.
    pub fn is_gone(&self) -> bool {
        self.state.read().gone
    }

    /// Whether reads are answered. During a short outage they are, from the last state.
    pub fn is_readable(&self) -> bool {
        self.state.read().is_readable()
    }

    /// Why reads are not answered. The reason `NotSynced` means that this is expected to pass.
    pub fn trouble(&self) -> Option<ApiError> {
        let state = self.state.read();
        state.lasting_error().cloned().or_else(|| self.check(&state).err())
    }

    /// Waits for the first list to work or fail, but no longer than `limit` from the informer's start.
    pub async fn settle(&self, limit: std::time::Duration) {
        let settled = |state: &State| state.is_readable() || state.failure.is_some() || state.gone;
        self.wait_until(self.started + limit, |informer| settled(&informer.state.read())).await;
    }

    pub async fn wait_until(&self, deadline: Instant, condition: impl Fn(&Self) -> bool) {
        let mut changes = self.changes();
        while !condition(self) && tokio::time::timeout_at(deadline, changes.changed()).await.is_ok() {}
    }

    pub fn get(&self, namespace: &str, name: &str) -> Result<Option<Arc<Object>>, ApiError> {
        let state = self.state.read();
        self.check(&state)?;
        Ok(state.store.get(&Object::sort_key_of(namespace, name)).cloned())
    }

    /// Sorted by namespace and name.
    pub fn list(&self, query: &Query) -> Result<Vec<Arc<Object>>, ApiError> {
        let query = self.left_to_check(query);
        if self.state.read().store.lacks_indexes(&query) {
            self.state.write().store.add_indexes(&query);
        }
        let mut objects = {
            let state = self.state.read();
            self.check(&state)?;
            state.store.candidates(&query)
        };
        objects.retain(|object| query.matches(object));
        Ok(objects)
    }

    /// As [`Self::list`], but it may leave out what has not changed since this reader last asked.
    pub fn list_unseen(&self, reader: SmolStr, query: &Query) -> Result<Vec<Arc<Object>>, ApiError> {
        let mut state = self.state.write();
        self.check(&state)?;
        let Some(changed) = state.unseen.take(reader) else {
            drop(state);
            return self.list(query);
        };
        let mut objects: Vec<_> = changed.iter().filter_map(|sort_key| state.store.get(sort_key).cloned()).collect();
        drop(state);
        let query = self.left_to_check(query);
        objects.retain(|object| query.matches(object));
        Ok(objects)
    }

    /// `query` without the field terms that the server has applied, and that may mean more to it
    /// than a path in the JSON.
    pub fn left_to_check(&self, query: &Query) -> Query {
        Query { fields: query.fields.beyond(&self.spec.query.fields), ..query.clone() }
    }

    pub fn snapshot(&self) -> Result<Vec<Arc<Object>>, ApiError> {
        self.list(&Query::default())
    }

    /// Whether the cache is at or past this state. Versions can be compared only for equality, so
    /// this may say no once many later changes have gone by.
    pub fn has_seen(&self, version: &ObjectVersion) -> bool {
        let (ObjectVersion { sort_key, uid, resource_version }, state) = (version, self.state.read());
        let went_by = |past: &str| state.recent.contains(&state.hasher.hash_one((uid.as_str(), past)));
        match state.store.get(sort_key).filter(|stored| stored.uid() == uid) {
            Some(stored) if resource_version.is_empty() => stored.is_deleting(),
            Some(stored) => stored.resource_version() == resource_version || went_by(resource_version),
            None => resource_version.is_empty() || went_by(resource_version) || went_by(""),
        }
    }

    /// Whether it has any version of the object.
    pub fn holds(&self, version: &ObjectVersion) -> bool {
        self.stored(&version.sort_key).is_some_and(|stored| stored.uid() == version.uid)
    }

    fn check(&self, state: &State) -> Result<(), ApiError> {
        let resource = &self.spec.resource;
        match &state.failure {
            _ if state.is_readable() => Ok(()),
            _ if state.gone => {
                Err(ApiError::new(reason::UNKNOWN_KIND, format_args!("{resource} are no longer served")))
            }
            Some(WatchFailure { error, is_passing: false }) if error.is_forbidden() => Err(error.clone()),
            Some(WatchFailure { error, .. }) if error.code == 405 => Err(resource.unwatchable()),
            Some(WatchFailure { error, .. }) => Err(ApiError::new(reason::NOT_SYNCED, &error.message)),
            None => Err(ApiError::new(reason::NOT_SYNCED, format_args!("{resource} are still being listed"))),
        }
    }

    pub(crate) fn status(&self, cluster: &str, users: usize) -> InformerStatus {
        let (InformerSpec { resource, query, projection }, state) = (&self.spec, self.state.read());
        InformerStatus {
            cluster: cluster.into(),
            group: resource.group.to_string(),
            version: resource.version.to_string(),
            resource: resource.plural.to_string(),
            namespace: query.namespace.to_string(),
            label_selector: query.labels.to_string(),
            field_selector: query.fields.to_string(),
            metadata_only: projection.metadata_only,
            managed_fields: projection.managed_fields,
            synced: state.is_readable(),
            error: state.failure.as_ref().map(|failure| failure.error.to_string()),
            users,
            objects: state.store.len(),
            bytes: state.store.bytes(),
            lists: state.lists,
            seconds_since_contact: self.last_contact.lock().elapsed().as_secs_f64(),
        }
    }
}

/// The reflector's side.
impl Informer {
    pub(crate) fn note_contact(&self) {
        *self.last_contact.lock() = Instant::now();
    }

    pub(crate) fn stored(&self, sort_key: &str) -> Option<Arc<Object>> {
        self.state.read().store.get(sort_key).cloned()
    }

    pub(crate) fn upsert(&self, object: Arc<Object>) {
        self.state.write().upsert(object);
        self.tick();
    }

    /// Stores another form of the same version, unless that is no longer the stored one. Nobody need hear of it.
    pub(crate) fn repack(&self, packed: Object) {
        let store = &mut self.state.write().store;
        if store.get(packed.sort_key()).is_some_and(|stored| stored.is_same_version(&packed)) {
            store.insert(Arc::new(packed));
        }
    }

    /// `last` is the object as the deletion reported it.
    pub(crate) fn delete(&self, last: Arc<Object>) {
        let mut state = self.state.write();
        if state.store.remove(last.sort_key()).is_some() {
            state.announce(&Event::Delete { object: last, final_state_unknown: false });
        }
        self.tick();
    }

    /// Takes in a complete list, and tells the listeners how it differs from what they knew.
    pub(crate) fn replace(&self, listed: Vec<Arc<Object>>) {
        self.change_state(|state| {
            if state.lists == 0 {
                listed.into_iter().for_each(|object| drop(state.store.insert(object)));
            } else {
                let names: HashSet<&str> = listed.iter().map(|object| object.sort_key()).collect();
                let vanished: Vec<_> =
                    state.store.iter().filter(|object| !names.contains(object.sort_key())).cloned().collect();
                for object in vanished {
                    state.store.remove(object.sort_key());
                    state.announce(&Event::Delete { object, final_state_unknown: true });
                }
                let mut relist = Relist { doubtful: Vec::new(), is_rewound: state.is_outdated };
                for new in listed {
                    if state.upsert(new.clone()).is_some_and(|old| (1..=old.generation()).contains(&new.generation())) {
                        relist.doubtful.push(new);
                    }
                }
                state.listeners().for_each(|listener| listener.on_relist(&relist));
            }
            state.lists += 1;
            state.is_outdated = false;
        });
    }

    pub(crate) fn has_listed(&self) -> bool {
        self.state.read().lists > 0
    }

    /// Tells whether that is news.
    pub(crate) fn set_failure(&self, failure: Option<WatchFailure>) -> bool {
        let is_news = self.state.read().failure != failure;
        if is_news {
            self.change_state(|state| state.failure = failure);
        }
        is_news
    }

    /// A failure that is still there has stopped being a passing one.
    pub(crate) fn end_grace(&self) {
        let failure = self.state.read().failure.clone();
        self.set_failure(failure.map(|failure| WatchFailure { is_passing: false, ..failure }));
    }

    /// Answers no read until the next list, since what it holds may never have happened.
    pub(crate) fn mark_outdated(&self) {
        self.change_state(|state| (state.is_outdated, state.recent) = (true, VecDeque::new()));
    }

    pub(crate) fn bytes(&self) -> usize {
        self.state.read().store.bytes()
    }

    /// Drops all that it holds, and sends no deletes. It answers no read until the next list.
    pub(crate) fn evict(&self) {
        self.change_state(|state| (state.is_outdated, state.store) = (true, Store::default()));
    }

    /// Sends no deletes: the objects may well live on, in another version.
    pub(crate) fn mark_gone(&self) {
        self.change_state(|state| (state.gone, state.failure, state.store) = (true, None, Store::default()));
    }

    fn tick(&self) {
        // It fails, and costs nothing, when nobody waits.
        let _ = self.changes.send(());
    }

    fn change_state(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.write();
        let answer = |state: &State| self.check(state).map_err(|error| error.reason);
        let before = answer(&state);
        change(&mut state);
        let reads_changed = answer(&state) != before;
        state.listeners().for_each(|listener| listener.on_state(reads_changed));
        self.tick();
    }
}

impl State {
    fn is_readable(&self) -> bool {
        self.lists > 0 && !self.is_outdated && !self.gone && self.lasting_error().is_none()
    }

    fn lasting_error(&self) -> Option<&ApiError> {
        self.failure.as_ref().filter(|failure| !failure.is_passing).map(|failure| &failure.error)
    }

    /// If that is an update, gives the state before.
    fn upsert(&mut self, new: Arc<Object>) -> Option<Arc<Object>> {
        match self.store.insert(new.clone()) {
            Some(old) if old.is_identical(&new) => return None,
            Some(old) if old.uid() == new.uid() => {
                self.announce(&Event::Update { old: old.clone(), new });
                return Some(old);
            }
            Some(old) => self.announce(&Event::Delete { object: old, final_state_unknown: true }),
            None => {}
        }
        self.announce(&Event::Create { object: new, initial_list: false });
        None
    }

    fn announce(&mut self, event: &Event) {
        let object = event.object();
        let resource_version = if matches!(event, Event::Delete { .. }) { "" } else { object.resource_version() };
        if self.recent.len() == RECENT_CHANGES {
            self.recent.pop_back();
        }
        self.recent.push_front(self.hasher.hash_one((object.uid(), resource_version)));
        self.unseen.note_change(object.sort_key(), self.store.len());
        self.listeners().for_each(|listener| listener.on_event(event));
    }

    fn listeners(&self) -> impl Iterator<Item = Arc<dyn Listener>> {
        self.listeners.iter().filter_map(Weak::upgrade)
    }
}
