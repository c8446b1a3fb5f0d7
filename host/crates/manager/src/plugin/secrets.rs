//! The manifest's `secrets`. Each is one entry of a Secret, followed by an informer on that name alone.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use k8s_openapi::api::core::v1::Secret;
use pintle_core::{ApiError, Event, Object, Projection, Query, manifest::KeyRef, reason};
use pintle_kube::{Cluster, InformerHandle, InformerSpec, Listener, resource_of};

use super::sources::Subscriber;
use crate::accounts::{Account, Refusal};

pub(crate) struct NamedSecret {
    pub entry: Arc<KeyRef>,
    pub informer: InformerHandle,
    subscriber: Option<Weak<dyn Subscriber>>,
}

impl NamedSecret {
    pub(super) fn follow(home: &Cluster, entry: &KeyRef, subscriber: &Option<Weak<dyn Subscriber>>) -> Arc<Self> {
        let query = Query::one(&entry.namespace, &entry.name);
        let spec = InformerSpec { resource: resource_of::<Secret>(), query, projection: Projection::default() };
        let informer = home.informer(spec);
        let secret = Arc::new(Self { entry: Arc::new(entry.clone()), informer, subscriber: subscriber.clone() });
        secret.informer.listen(Arc::<Self>::downgrade(&secret));
        secret
    }

    pub fn check_for(&self, account: &Account) -> Result<(), Refusal> {
        account.check_follow(&self.informer.spec().resource, &self.entry.namespace, &self.entry.name)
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

    fn announce(&self, event: Option<&Event>) {
        if let Some(subscriber) = self.subscriber.as_ref().and_then(Weak::upgrade) {
            subscriber.on_secret(&self.entry, event);
        }
    }
}

impl Listener for NamedSecret {
    fn on_event(&self, event: &Event) {
        if !matches!(event, Event::Update { old, new } if self.value_in(old) == self.value_in(new)) {
            self.announce(Some(event));
        }
    }

    fn on_state(&self, reads_changed: bool) {
        if reads_changed {
            self.announce(None);
        }
    }
}
