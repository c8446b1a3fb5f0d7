//! Runs a version's event handler with real guests, grants and discovery.

use std::sync::Arc;

use pintle_core::{Event, Key};
use pintle_runtime::{
    api::HostApi,
    events::{Audience, Delivery, Lookups, Routing},
    fault::{Fault, FaultKind},
    keys::Concerned,
};
use pintle_wasm::Guest;

use crate::{
    plugin::{Plugin, Source, Version},
    queue::Queue,
};

/// One event, for one version.
pub(crate) struct Router<'a> {
    pub plugin: &'a Plugin,
    pub version: &'a Version,
    pub source: &'a Arc<Source>,
    pub event: &'a Event,
    /// Without one, no key has read anything, and `map` may name any number of keys.
    pub queue: Option<&'a Queue>,
    /// The event is made up, so a lasting instance must not hear of it.
    pub is_aside: bool,
    /// Makes what a predicate or `map` sees of the outside.
    pub api: &'a (dyn Fn() -> Arc<dyn HostApi> + Sync),
}

impl Router<'_> {
    pub async fn route(&self, audience: Audience) -> Routing {
        let watches = self.version.watches.served_by(self.source);
        let (cluster, event, watches) = (&self.source.cluster_name, self.event, watches.as_deref().unwrap_or_default());
        self.version.handler.handle(Delivery { cluster, event, watches, audience }, self).await
    }

    fn stand_in_for(&self, guest: &Arc<Guest>) -> Option<Arc<Guest>> {
        (self.is_aside && guest.is_lasting()).then(|| guest.fresh().into())
    }
}

impl Lookups<Arc<Guest>> for Router<'_> {
    fn is_granted(&self) -> bool {
        self.plugin.may_see(self.version, &self.source.cluster_name, self.event.object())
    }

    fn readers(&self) -> Concerned {
        let find = |queue: &Queue| queue.read().records.subscriptions().concerned(self.source, self.event);
        self.queue.map(find).unwrap_or_default()
    }

    fn is_namespaced(&self, group: &str, kind: &str) -> Option<bool> {
        let catalog = self.version.cluster(&self.source.cluster_name).ok()?.current_catalog();
        catalog.kind(group, kind).map(|served| served.preferred().namespaced)
    }

    async fn accept(&self, guest: &Arc<Guest>, callback: &str) -> Result<bool, Fault> {
        let stand_in = self.stand_in_for(guest);
        stand_in.as_ref().unwrap_or(guest).accept((self.api)(), callback, &self.source.cluster_name, self.event).await
    }

    async fn map(&self, callback: &str) -> Result<Vec<Key>, Fault> {
        let (guest, stand_in) = (&self.version.reconciler, self.stand_in_for(&self.version.reconciler));
        let keys = stand_in
            .as_ref()
            .unwrap_or(guest)
            .map((self.api)(), callback, &self.source.cluster_name, self.event)
            .await?;
        if let Some(queue) = self.queue {
            let checked =
                keys.iter().try_for_each(|key| queue.check_room_for(key, &self.plugin.metrics.usage.breaches));
            checked.map_err(|full| Fault::new(FaultKind::Refused, full.message))?;
        }
        Ok(keys)
    }
}
