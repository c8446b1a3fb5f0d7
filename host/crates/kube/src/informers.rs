//! Shares one cluster's informers, and ends each when it has no users or its kind is gone.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use indexmap::IndexMap;
use parking_lot::Mutex;
use pintle_core::{Resource, status::InformerStatus};
use tokio::sync::{Semaphore, watch};

use crate::{Informer, InformerSpec, files::WatchSlot, link::Link, quota::QuotaUse, reflector::Reflector};

/// In each lane.
const CONCURRENT_LISTS: usize = 4;

/// Where an informer queues for its turn to list, so that hundreds of a wildcard's members, or of
/// a guest's reads, do not hold up a watch that some controller cannot start without.
#[derive(Clone, Copy)]
pub enum Lane {
    Named,
    Wildcard,
    OnDemand,
}

pub(crate) struct Informers {
    link: Link,
    running: Mutex<BTreeMap<Arc<Resource>, Siblings>>,
    list_turns: [Semaphore; 3],
}

/// The informers of one resource, the oldest first. A controller may have one for each of a thousand namespaces.
type Siblings = IndexMap<InformerSpec, Arc<Shared>>;

struct Shared {
    informer: Informer,
    users: watch::Sender<usize>,
}

/// Keeps an informer running.
pub struct InformerHandle(Arc<Shared>);

impl Informers {
    pub fn new(link: Link) -> Arc<Self> {
        Arc::new(Self {
            link,
            running: Mutex::default(),
            list_turns: [(); 3].map(|()| Semaphore::new(CONCURRENT_LISTS)),
        })
    }

    pub fn acquire(self: &Arc<Self>, spec: InformerSpec, lane: Lane) -> InformerHandle {
        let mut running = self.running.lock();
        let siblings = running.entry(spec.resource.clone()).or_default();
        if let Some(shared) = siblings.get(&spec) {
            return InformerHandle::new(shared);
        }
        let shared = Arc::new(Shared { informer: Informer::new(spec.clone()), users: watch::Sender::new(0) });
        let handle = InformerHandle::new(&shared);
        siblings.insert(spec, shared.clone());
        self.link.spawn(self.clone().run(shared, lane, WatchSlot::take(), self.link.quota.clone().map(QuotaUse::new)));
        handle
    }

    pub fn has(&self, spec: &InformerSpec) -> bool {
        self.running.lock().get(&spec.resource).is_some_and(|siblings| siblings.contains_key(spec))
    }

    pub fn covering(&self, wanted: &InformerSpec) -> Option<InformerHandle> {
        let running = self.running.lock();
        let serves = |shared: &&Arc<Shared>| shared.informer.spec().covers(wanted) && shared.informer.is_readable();
        running.get(&wanted.resource)?.values().find(serves).map(InformerHandle::new)
    }

    pub fn statuses(&self) -> Vec<InformerStatus> {
        let running = self.running.lock();
        let status = |shared: &Arc<Shared>| {
            let users = *shared.users.borrow();
            shared.informer.status(&self.link.label, users)
        };
        running.values().flat_map(Siblings::values).map(status).collect()
    }

    async fn run(self: Arc<Self>, shared: Arc<Shared>, lane: Lane, _slot: WatchSlot, share: Option<QuotaUse>) {
        let reflector = Reflector::new(&self.link, &shared.informer, &self.list_turns[lane as usize], share);
        let mut catalog = self.link.catalog.clone();
        let resource = &shared.informer.spec().resource;
        let withdrawn = async { drop(catalog.wait_for(|catalog| catalog.lacks(resource)).await) };
        tokio::select! {
            biased;
            () = withdrawn => {
                // First, so that a listener who asks again gets a new informer.
                self.unregister(&shared, |_| true);
                shared.informer.mark_gone();
            }
            () = self.linger(&shared) => {}
            () = reflector.run() => {}
        }
    }

    /// Returns once the informer has gone unused for long enough, and can no longer be acquired.
    async fn linger(&self, shared: &Arc<Shared>) {
        let mut users = shared.users.subscribe();
        loop {
            drop(users.wait_for(|users| *users == 0).await);
            let undisturbed = tokio::time::timeout(self.link.timers.informer_linger, users.changed()).await.is_err();
            if undisturbed && self.unregister(shared, |users| users == 0) {
                return;
            }
        }
    }

    fn unregister(&self, shared: &Arc<Shared>, if_users: impl Fn(usize) -> bool) -> bool {
        let mut running = self.running.lock();
        let leaves = if_users(*shared.users.borrow());
        let resource = &shared.informer.spec().resource;
        if leaves && let Some(siblings) = running.get_mut(resource) {
            siblings.retain(|_, sibling| !Arc::ptr_eq(sibling, shared));
            if siblings.is_empty() {
                running.remove(resource);
            }
        }
        leaves
    }
}

impl InformerHandle {
    fn new(shared: &Arc<Shared>) -> Self {
        shared.users.send_modify(|users| *users += 1);
        Self(shared.clone())
    }
}

impl Drop for InformerHandle {
    fn drop(&mut self) {
        self.0.users.send_modify(|users| *users -= 1);
    }
}

impl Deref for InformerHandle {
    type Target = Informer;

    fn deref(&self) -> &Informer {
        &self.0.informer
    }
}
