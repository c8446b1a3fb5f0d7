//! Tells when an account's rights may have changed, from the metadata of roles, bindings and accounts.
//!
//! It only prompts questions. A host that may not watch these asks more often instead.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
    time::Duration,
};

use k8s_openapi::api::{
    core::v1::ServiceAccount,
    rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};
use parking_lot::Mutex;
use pintle_core::{Event, Projection, Query, rate_limit::Rate};
use pintle_kube::{Cluster, InformerHandle, InformerSpec, Lane, Listener, resource_of};
use smol_str::SmolStr;
use tokio::sync::Notify;

use crate::throttle::Throttle;

/// Changes come in bursts.
const BATCH: Duration = Duration::from_millis(100);
/// Of all accounts together. One change of a ClusterRole casts doubt on every answer.
const EXTRA_QUESTIONS_PER_MINUTE: u32 = 3000;

pub(super) trait Doubter: Send + Sync {
    /// Something changed in each of these namespaces. The empty one stands for the whole cluster.
    fn doubt(&self, namespaces: &HashSet<SmolStr>);
}

pub(super) struct RbacWatch {
    informers: [InformerHandle; 5],
    doubters: Mutex<Vec<Weak<dyn Doubter>>>,
    changed: Mutex<HashSet<SmolStr>>,
    noted: Notify,
    throttle: Throttle,
}

impl RbacWatch {
    pub fn start(home: &Cluster) -> Arc<Self> {
        let resources = [
            resource_of::<Role>(),
            resource_of::<RoleBinding>(),
            resource_of::<ClusterRole>(),
            resource_of::<ClusterRoleBinding>(),
            resource_of::<ServiceAccount>(),
        ];
        let specs = resources.map(|resource| InformerSpec {
            resource,
            query: Query::default(),
            projection: Projection::METADATA,
        });
        let informers = specs.map(|spec| home.informer_in(Lane::Wildcard, spec));
        let (doubters, changed, noted, throttle) = Default::default();
        let watch = Arc::new(Self { informers, doubters, changed, noted, throttle });
        watch.informers.iter().for_each(|informer| informer.listen(Arc::<Self>::downgrade(&watch)));
        pintle_supervisor::spawn("follows RBAC", watch.clone().run());
        watch
    }

    pub fn tell(&self, doubter: Weak<dyn Doubter>) {
        let mut doubters = self.doubters.lock();
        doubters.retain(|doubter| doubter.strong_count() > 0);
        doubters.push(doubter);
    }

    pub fn sees_every_change(&self) -> bool {
        self.informers.iter().all(|informer| informer.is_readable())
    }

    pub async fn admit_extra_question(&self) {
        self.throttle.admit(Rate::per_minute(EXTRA_QUESTIONS_PER_MINUTE)).await;
    }

    async fn run(self: Arc<Self>) {
        loop {
            self.noted.notified().await;
            let namespaces = std::mem::take(&mut *self.changed.lock());
            let doubters: Vec<_> = self.doubters.lock().iter().filter_map(Weak::upgrade).collect();
            doubters.into_iter().for_each(|doubter| doubter.doubt(&namespaces));
            tokio::time::sleep(BATCH).await;
        }
    }

    fn note(&self, namespace: &str) {
        self.changed.lock().insert(namespace.into());
        self.noted.notify_one();
    }
}

impl Listener for RbacWatch {
    fn on_event(&self, event: &Event) {
        self.note(event.object().namespace());
    }

    fn on_state(&self, reads_changed: bool) {
        if reads_changed {
            self.note("");
        }
    }
}
