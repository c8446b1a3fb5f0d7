//! A plugin's holds on shared informers.

use std::{
    collections::{HashMap, HashSet},
    hash::{Hash, Hasher},
    sync::{Arc, Weak},
};

use indexmap::IndexMap;
use parking_lot::Mutex;
use pintle_core::{Event, Key, Object, manifest::KeyRef};
use pintle_kube::{Cluster, InformerHandle, InformerId, Listener, Relist};
use smol_str::SmolStr;

/// Hears of changes in a plugin's caches. It is called with an informer locked, so it must be quick
/// and must not call back.
pub(crate) trait Subscriber: Send + Sync {
    fn on_event(&self, source: Arc<Source>, event: &Event);

    /// The informer synced, failed, recovered or went. `reads_changed` if reads now have another answer.
    fn on_state(&self, source: Arc<Source>, reads_changed: bool);

    fn on_relist(&self, source: Arc<Source>, relist: &Relist);

    /// A named secret has another value, because of this event or of its informer's state.
    fn on_secret(&self, entry: &KeyRef, event: Option<&Event>);
}

/// Watches and subscriptions hold it. When the last lets go, so does the plugin.
pub(crate) struct Source {
    /// The manifest's name for the cluster.
    pub cluster_name: SmolStr,
    pub informer: InformerHandle,
    cluster: Arc<Cluster>,
    subscriber: Option<Weak<dyn Subscriber>>,
    me: Weak<Self>,
}

impl Source {
    /// After a swap, a name may stand for another cluster.
    pub fn is_from(&self, cluster: &Arc<Cluster>) -> bool {
        self.cluster.shares_caches_with(cluster)
    }

    fn identity(&self) -> (InformerId, &str) {
        (self.informer.id(), &self.cluster_name)
    }

    fn subscriber(&self) -> Option<(Arc<dyn Subscriber>, Arc<Self>)> {
        self.subscriber.as_ref()?.upgrade().zip(self.me.upgrade())
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Source {}

impl Hash for Source {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.informer.id().hash(state);
    }
}

impl Listener for Source {
    fn on_event(&self, event: &Event) {
        if let Some((subscriber, source)) = self.subscriber() {
            subscriber.on_event(source, event);
        }
    }

    fn on_state(&self, reads_changed: bool) {
        if let Some((subscriber, source)) = self.subscriber() {
            subscriber.on_state(source, reads_changed);
        }
    }

    fn on_relist(&self, relist: &Relist) {
        if let Some((subscriber, source)) = self.subscriber() {
            subscriber.on_relist(source, relist);
        }
    }
}

/// Finds a plugin's sources, without keeping any alive.
pub(crate) struct Sources {
    /// By cluster name, group and kind.
    by_kind: Mutex<HashMap<[SmolStr; 3], Siblings>>,
    pub(super) subscriber: Option<Weak<dyn Subscriber>>,
}

/// The oldest first.
type Siblings = IndexMap<InformerId, Weak<Source>>;

impl Sources {
    pub(super) fn new(subscriber: Option<Weak<dyn Subscriber>>) -> Self {
        Self { by_kind: Mutex::default(), subscriber }
    }

    /// The plugin's one source for this informer. The subscriber hears every change from now on.
    pub fn acquire(&self, cluster_name: &SmolStr, cluster: &Arc<Cluster>, informer: InformerHandle) -> Arc<Source> {
        let resource = &informer.spec().resource;
        let mut by_kind = self.by_kind.lock();
        let siblings = by_kind.entry([cluster_name, &resource.group, &resource.kind].map(SmolStr::clone)).or_default();
        if let Some(source) = siblings.get(&informer.id()).and_then(Weak::upgrade) {
            return source;
        }
        siblings.retain(|_, source| source.strong_count() > 0);
        let source = Arc::new_cyclic(|me| Source {
            cluster_name: cluster_name.clone(),
            informer,
            cluster: cluster.clone(),
            subscriber: self.subscriber.clone(),
            me: me.clone(),
        });
        source.informer.listen(source.me.clone());
        siblings.insert(source.informer.id(), source.me.clone());
        source
    }

    pub fn of_kind(&self, cluster_name: &str, group: &str, kind: &str) -> Vec<Arc<Source>> {
        let by_kind = self.by_kind.lock();
        let sources = by_kind.get(&[cluster_name, group, kind].map(SmolStr::new));
        sources.into_iter().flat_map(Siblings::values).filter_map(Weak::upgrade).collect()
    }

    pub fn of_key(&self, key: &Key) -> Vec<Arc<Source>> {
        self.of_kind(&key.cluster, &key.group, &key.kind)
    }

    /// From the first cache that has it.
    pub fn object_of(&self, key: &Key) -> Option<Arc<Object>> {
        self.of_key(key).iter().find_map(|source| source.informer.get(&key.namespace, &key.name).ok()?)
    }

    pub fn all(&self) -> Vec<Arc<Source>> {
        self.by_kind.lock().values().flat_map(Siblings::values).filter_map(Weak::upgrade).collect()
    }

    pub fn sweep(&self) {
        self.by_kind.lock().retain(|_, sources| {
            sources.retain(|_, source| source.strong_count() > 0);
            !sources.is_empty()
        });
    }
}

/// Keeps informers running that no watch or subscription holds.
#[derive(Default)]
pub(crate) struct WarmSources(Mutex<HashSet<Arc<Source>>>);

impl WarmSources {
    pub fn add(&self, source: &Arc<Source>) {
        let mut sources = self.0.lock();
        if !sources.contains(source) {
            sources.retain(|source| !source.informer.is_gone());
            sources.insert(source.clone());
        }
    }

    pub(super) fn inherit(&self, earlier: &Self) {
        let sources = earlier.0.lock().clone();
        self.0.lock().extend(sources);
    }
}
