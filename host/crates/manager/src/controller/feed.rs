//! A controller's hold on one shared informer.

use std::{
    collections::HashMap,
    hash::{Hash, Hasher},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use pintle_core::{Event, Key, description::Route};
use pintle_kube::{Cluster, InformerHandle, InformerId, Listener};
use smol_str::SmolStr;

use super::{
    Controller,
    history::{Occurrence, Wake},
    ledger::{Cause, Fingerprint},
};

/// Watches and subscriptions hold it. When the last lets go, so does the controller.
pub(super) struct Feed {
    /// The manifest's name for the cluster.
    pub cluster_name: SmolStr,
    pub informer: InformerHandle,
    cluster: Arc<Cluster>,
    controller: Weak<Controller>,
    me: Weak<Self>,
}

impl Feed {
    /// After a swap, a name may stand for another cluster.
    pub fn is_from(&self, cluster: &Arc<Cluster>) -> bool {
        Arc::ptr_eq(&self.cluster, cluster)
    }

    fn identity(&self) -> (InformerId, &str) {
        (self.informer.id(), &self.cluster_name)
    }
}

impl PartialEq for Feed {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Feed {}

impl Hash for Feed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.informer.id().hash(state);
    }
}

impl Listener for Feed {
    fn on_event(&self, event: &Event) {
        let (Some(controller), Some(feed)) = (self.controller.upgrade(), self.me.upgrade()) else { return };
        controller.owners.note_event(&self.cluster_name, event, |key| {
            controller
                .running()
                .is_some_and(|version| version.description.routed_to(&Route::Own {}).any(|it| it.covers(key)))
        });
        // The predicates will never see a version that is merged away, but a reconcile may have.
        if let Some((version, current_since)) = controller.mailbox.post(&feed, event) {
            let readers = controller.subscriptions.lock().readers_since(&feed, &version, current_since);
            let cause = Cause::of(Fingerprint::of_version(&version));
            for key in readers {
                let object = Some(Key::of(&self.cluster_name, &version)).filter(|object| *object != *key);
                controller.wake_for_change(&key, &cause, Wake::Event(Occurrence::Update, object.map(Arc::new)));
            }
        }
    }

    fn on_state(&self, reads_changed: bool) {
        let (Some(controller), Some(feed)) = (self.controller.upgrade(), self.me.upgrade()) else { return };
        controller.stirred.send_replace(());
        if reads_changed {
            let readers = controller.subscriptions.lock().readers_of_source(&feed);
            readers.iter().for_each(|key| controller.wake(key));
        }
    }
}

/// Cluster name, group and kind.
type KindName = [SmolStr; 3];

/// Finds a controller's feeds, without keeping any alive.
#[derive(Default)]
pub(super) struct Feeds(Mutex<HashMap<KindName, Vec<Weak<Feed>>>>);

impl Feeds {
    pub fn of_kind(&self, cluster_name: &str, group: &str, kind: &str) -> Vec<Arc<Feed>> {
        let feeds = self.0.lock();
        feeds
            .get(&[cluster_name, group, kind].map(SmolStr::new))
            .into_iter()
            .flatten()
            .filter_map(Weak::upgrade)
            .collect()
    }

    pub fn all(&self) -> Vec<Arc<Feed>> {
        self.0.lock().values().flatten().filter_map(Weak::upgrade).collect()
    }

    pub fn sweep(&self) {
        self.0.lock().retain(|_, feeds| {
            feeds.retain(|feed| feed.strong_count() > 0);
            !feeds.is_empty()
        });
    }
}

impl Controller {
    /// The controller's one feed from this informer. It hears every change from now on.
    pub(super) fn feed(&self, cluster_name: &SmolStr, cluster: &Arc<Cluster>, informer: InformerHandle) -> Arc<Feed> {
        let resource = &informer.spec().resource;
        let mut feeds = self.feeds.0.lock();
        let siblings = feeds.entry([cluster_name, &resource.group, &resource.kind].map(SmolStr::clone)).or_default();
        siblings.retain(|feed| feed.strong_count() > 0);
        if let Some(feed) = siblings.iter().filter_map(Weak::upgrade).find(|feed| feed.informer.id() == informer.id()) {
            return feed;
        }
        let feed = Arc::new_cyclic(|me| Feed {
            cluster_name: cluster_name.clone(),
            informer,
            cluster: cluster.clone(),
            controller: self.me.clone(),
            me: me.clone(),
        });
        feed.informer.listen(feed.me.clone());
        siblings.push(feed.me.clone());
        feed
    }
}
