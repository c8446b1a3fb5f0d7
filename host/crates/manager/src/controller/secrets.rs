//! The manifest's `secrets`. Each is one entry of a Secret, followed by an informer on that name alone.
//!
//! Their changes do not go by the mailbox, so neither a predicate nor the lack of a grant hides one.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use k8s_openapi::api::core::v1::Secret;
use pintle_core::{ApiError, Event, Object, Projection, Query, manifest::KeyRef, reason};
use pintle_kube::{InformerHandle, InformerSpec, Listener, resource_of};

use super::{
    Controller, Version,
    history::Wake,
    ledger::{Cause, Fingerprint},
};

pub(super) struct NamedSecret {
    pub entry: Arc<KeyRef>,
    pub informer: InformerHandle,
    controller: Weak<Controller>,
}

impl NamedSecret {
    pub fn follow(controller: &Controller, entry: &KeyRef) -> Arc<Self> {
        let query = Query::one(&entry.namespace, &entry.name);
        let spec = InformerSpec { resource: resource_of::<Secret>(), query, projection: Projection::default() };
        let informer = controller.services.home.informer(spec);
        let secret = Arc::new(Self { entry: Arc::new(entry.clone()), informer, controller: controller.me.clone() });
        secret.informer.listen(Arc::<Self>::downgrade(&secret));
        secret
    }

    pub fn cached(&self) -> Result<Option<Arc<Object>>, ApiError> {
        self.informer.get(&self.entry.namespace, &self.entry.name)
    }

    pub fn value(&self, secret: Option<&Object>) -> Result<Bytes, ApiError> {
        let KeyRef { namespace, name, key } = &*self.entry;
        let missing = |what| ApiError::new(reason::NOT_FOUND, format_args!("the Secret {namespace}/{name} {what}"));
        let secret = secret.ok_or_else(|| missing("does not exist".into()))?;
        self.value_in(secret).ok_or_else(|| missing(format!("has no key {key:?}")))
    }

    fn value_in(&self, secret: &Object) -> Option<Bytes> {
        Some(secret.decode::<Secret>().ok()?.data?.remove(&self.entry.key)?.0.into())
    }
}

impl Listener for NamedSecret {
    fn on_event(&self, event: &Event) {
        let Some(controller) = self.controller.upgrade() else { return };
        if matches!(event, Event::Update { old, new } if self.value_in(old) == self.value_in(new)) {
            return;
        }
        controller.changed.send_replace(());
        let readers = controller.subscriptions.lock().readers_of_secret(&self.entry);
        let cause = Cause::of(Fingerprint::of_event(event));
        readers.iter().for_each(|key| controller.wake_for_change(key, &cause, Wake::Read));
    }

    fn on_state(&self, reads_changed: bool) {
        let Some(controller) = self.controller.upgrade().filter(|_| reads_changed) else { return };
        controller.changed.send_replace(());
        let readers = controller.subscriptions.lock().readers_of_secret(&self.entry);
        readers.iter().for_each(|key| controller.wake(key));
    }
}

impl Controller {
    /// The secret of this name, if the newest manifest still means the same by it.
    pub(super) fn secret<'a>(&self, version: &'a Version, name: &str) -> Result<&'a NamedSecret, ApiError> {
        let newest = self.restriction.read();
        match version.secrets.get(name) {
            Some(secret) if newest.as_ref().is_none_or(|it| it.secrets.get(name) == Some(&*secret.entry)) => Ok(secret),
            _ => Err(ApiError::new(
                reason::NOT_GRANTED,
                format_args!("not granted: the manifest's secrets lack {name:?}"),
            )),
        }
    }
}

impl Version {
    /// One for each secret that cannot be read. None holds the controller up: it may do without.
    pub fn secret_warnings(&self) -> impl Iterator<Item = String> {
        self.secrets.iter().filter_map(|(name, secret)| {
            let error = secret
                .cached()
                .and_then(|cached| secret.value(cached.as_deref()))
                .err()
                .filter(|error| error.reason != reason::NOT_SYNCED)?;
            Some(format!("secrets.{name}: {}", error.message))
        })
    }
}
