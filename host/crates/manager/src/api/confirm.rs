//! Asks the server whether what a reconcile read from caches is still so, before a delete rests on it.
//!
//! If it is not, the key runs again and its reads go to the server, so that a silent watch holds up no
//! delete for long. Objects that change all the time would still never pass. So after a few tries, a
//! read that the server itself answered is taken as it is.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use pintle_core::{ApiError, Object, Projection, Query, reason};
use pintle_kube::{Catalog, Cluster, Informer, InformerId, InformerSpec};
use pintle_runtime::keys::MAX_SUBSCRIPTIONS;
use smol_str::SmolStr;
use tokio::time::Instant;

use super::live_reads::LiveReads;
use crate::traces::Span;

/// How long an answer is reused, at least.
const VALIDITY: Duration = Duration::from_secs(5);
/// One that took long to get is reused for this many times as long, so that most of the time goes into the deletes.
const VALIDITY_FACTOR: u32 = 4;
/// After this many stale runs in a row, the server's own answers are checked again only once deletes have gone on for a while.
const MAX_STALE_RUNS: u32 = 3;

/// What one reconcile has read from caches.
#[derive(Default)]
pub(super) struct ReadLog {
    /// How many of the key's runs in a row, before this one, read from a cache that proved stale.
    pub stale_runs: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    reads: HashMap<(InformerId, Query), Arc<Read>>,
    /// By the cluster's name.
    discoveries: HashMap<SmolStr, Discovery>,
    /// A cache could not answer, or there were too many reads to keep.
    is_incomplete: bool,
    /// With when it expires.
    confirmation: Option<(Result<Confirmation, ApiError>, Instant)>,
    first_delete: Option<Instant>,
}

struct Read {
    request: ServerRead,
    versions: u64,
    is_from_server: bool,
}

#[derive(Clone)]
struct Discovery {
    cluster: Arc<Cluster>,
    /// By the group that was read, or none for all groups.
    catalogs: HashMap<Option<SmolStr>, Arc<Catalog>>,
}

impl Discovery {
    /// A kind that has gone took its objects along, so only one that was missed matters.
    async fn missed_a_kind(&self) -> Result<bool, ApiError> {
        let was_missed = |(group, kind): &(SmolStr, SmolStr)| {
            let catalogs = [None, Some(group.clone())].into_iter().filter_map(|read| self.catalogs.get(&read));
            catalogs.map(|catalog| catalog.kind(group, kind)).any(|known| known.is_none())
        };
        Ok(self.cluster.kinds_served_now().await?.iter().any(was_missed))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Confirmation {
    Confirmed,
    Stale,
    /// Asking the server cannot help until a cache can answer.
    Incomplete,
}

/// A cached read, as the server can answer it.
pub(super) struct ServerRead {
    cluster: Arc<Cluster>,
    informer: InformerId,
    /// The server takes only some field selectors: those of the informer, and a name.
    sent: InformerSpec,
    left_to_check: Query,
}

impl ServerRead {
    pub fn new(cluster: &Arc<Cluster>, informer: &Informer, query: &Query) -> Self {
        let InformerSpec { resource, query: Query { fields, .. }, .. } = informer.spec().clone();
        let fields = query.fields.name().into_iter().fold(fields, |fields, name| fields.and_named(name));
        let sent =
            InformerSpec { resource, query: Query { fields, ..query.clone() }, projection: Projection::METADATA };
        Self { cluster: cluster.clone(), informer: informer.id(), sent, left_to_check: informer.left_to_check(query) }
    }

    /// A list, since that is what a cache's reader is sure to have the right to.
    pub async fn send(&self, live_reads: &LiveReads, projection: Projection) -> Result<Vec<Arc<Object>>, ApiError> {
        let metadata_only = projection.metadata_only && self.left_to_check.fields.reads_only_metadata();
        let sent = InformerSpec { projection: Projection { metadata_only, ..projection }, ..self.sent.clone() };
        // The plugin asked the cache, so its own limit does not apply.
        let mut objects = match live_reads.list(self.cluster.client(), &sent, u64::MAX).await {
            // No object is in a namespace that cannot be spelt.
            Err(error) if error.reason == reason::INVALID_ARGUMENT => Vec::new(),
            listed => listed?,
        };
        objects.retain(|object| self.left_to_check.matches(object));
        objects.sort_by(|a, b| a.sort_key().cmp(b.sort_key()));
        Ok(objects)
    }
}

/// Stands for just these versions of just these objects.
pub(super) fn versions_of(objects: &[Arc<Object>]) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    objects.iter().map(|object| HASHER.hash_one((object.uid(), object.resource_version()))).fold(0, u64::wrapping_add)
}

impl ReadLog {
    pub fn new(stale_runs: u32) -> Self {
        Self { stale_runs, state: Mutex::default() }
    }

    pub fn note(&self, request: ServerRead, objects: &[Arc<Object>], is_from_server: bool) {
        let state = &mut *self.state.lock();
        let name = (request.informer, request.left_to_check.clone());
        // The first answer stays. If a later one differs, so will the server's.
        if state.reads.contains_key(&name) {
            return;
        }
        if state.reads.len() == MAX_SUBSCRIPTIONS {
            return state.is_incomplete = true;
        }
        state.reads.insert(name, Arc::new(Read { request, versions: versions_of(objects), is_from_server }));
        state.reopen();
    }

    pub fn note_catalog(&self, name: &str, group: Option<&str>, cluster: &Arc<Cluster>, catalog: &Arc<Catalog>) {
        let state = &mut *self.state.lock();
        let unread = || Discovery { cluster: cluster.clone(), catalogs: HashMap::new() };
        let catalogs = &mut state.discoveries.entry(name.into()).or_insert_with(unread).catalogs;
        if let Entry::Vacant(unread) = catalogs.entry(group.map(SmolStr::new)) {
            unread.insert(catalog.clone());
            state.reopen();
        }
    }

    /// A plugin may carry on without what it could not read, but nothing is deleted on that.
    pub fn note_failure(&self, error: &ApiError) {
        let is_the_plugins_own =
            [reason::NOT_GRANTED, reason::UNKNOWN_KIND, reason::UNKNOWN_CLUSTER, reason::INVALID_ARGUMENT];
        self.state.lock().is_incomplete |= !is_the_plugins_own.contains(&error.reason.as_str());
    }

    pub fn note_delete(&self) {
        self.state.lock().first_delete.get_or_insert_with(Instant::now);
    }

    pub fn was_confirmed(&self) -> bool {
        matches!(self.state.lock().confirmation, Some((Ok(Confirmation::Confirmed), _)))
    }

    /// `begin_list` is called for each request.
    pub async fn confirm(
        &self,
        live_reads: &LiveReads,
        begin_list: impl Fn() -> Span,
    ) -> Result<Confirmation, ApiError> {
        let (reads, discoveries): (Vec<_>, Vec<_>) = {
            let state = self.state.lock();
            match &state.confirmation {
                _ if state.is_incomplete => return Ok(Confirmation::Incomplete),
                Some((Ok(Confirmation::Confirmed), expiry)) if *expiry < Instant::now() => {}
                Some((confirmation, _)) => return confirmation.clone(),
                None => {}
            }
            let trusts_server =
                self.stale_runs >= MAX_STALE_RUNS && state.first_delete.is_none_or(|it| it.elapsed() < VALIDITY);
            let to_check = state.reads.values().filter(|read| !(read.is_from_server && trusts_server));
            (to_check.cloned().collect(), state.discoveries.values().cloned().collect())
        };
        let started = Instant::now();
        let confirmation = async {
            for read in reads {
                let listed = begin_list().end_request(read.request.send(live_reads, Projection::METADATA).await)?;
                if versions_of(&listed) != read.versions {
                    return Ok(Confirmation::Stale);
                }
            }
            for discovery in discoveries {
                if discovery.missed_a_kind().await? {
                    return Ok(Confirmation::Stale);
                }
            }
            Ok(Confirmation::Confirmed)
        }
        .await;
        self.state.lock().confirmation =
            Some((confirmation.clone(), Instant::now() + VALIDITY.max(started.elapsed() * VALIDITY_FACTOR)));
        confirmation
    }
}

impl State {
    /// There is one more read to confirm.
    fn reopen(&mut self) {
        self.confirmation.take_if(|(confirmation, _)| *confirmation == Ok(Confirmation::Confirmed));
    }
}
