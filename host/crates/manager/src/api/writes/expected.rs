//! Tells the key table of a write, so that the key's next run waits for it and its event is known for an echo.

use std::time::Instant;

use pintle_core::{ObjectVersion, request::Verb};
use pintle_runtime::keys::{Fingerprint, PendingWrite, WriteEffect};

use super::writer::{Request, Sender, WriteResult};
use crate::api::call::Reconcile;

pub(super) struct Expected<'a, S>(pub &'a Reconcile, pub S);

impl<S: Sender> Sender for Expected<'_, S> {
    async fn send(&self, request: &Request<'_>) -> WriteResult {
        let (Self(Reconcile { queue, key, .. }, inner), Request { call, write, resource, .. }) = (self, request);
        let (plugin, target) = (&call.plugin, &write.target);
        let sources = || plugin.sources.of_kind(&target.kind.cluster, &resource.group, &resource.kind);
        let cached =
            || sources().iter().find_map(|source| source.informer.get(&target.namespace, &target.name).ok()?);
        let before = cached();
        let _in_flight = call.span.begin_write();
        let stored = {
            // A write that fails, or whose call times out, may still have been stored.
            scopeguard::defer!(queue.update(|keys, now| keys.sharding.note_write(key, now)));
            inner.send(request).await?
        };

        let version = match &stored {
            // Finalizers or a grace period turn a delete into an update.
            Some(object) if write.verb != Verb::Delete || object.is_deleting() => ObjectVersion::of_version(object),
            _ => {
                let uid = write.options.uid.clone().or_else(|| Some(stored.clone().or_else(cached)?.uid().into()));
                ObjectVersion::of_deletion(&target.namespace, &target.name, &uid.unwrap_or_default())
            }
        };
        // An answer such as a token or an eviction's Status is no version of anything.
        if version.uid.is_empty() {
            return Ok(stored);
        }
        let lagging = sources().into_iter().filter(|source| {
            let informer = &source.informer;
            let covers = stored.as_ref().is_some_and(|object| informer.spec().query.matches(object));
            // An object that the write took out of the informer's selectors must be seen to leave.
            (covers || informer.holds(&version)) && informer.is_readable() && !informer.has_seen(&version)
        });
        let deadline = Instant::now() + plugin.services.timers.own_writes_wait;
        let pending = lagging.map(|source| PendingWrite { source, version: version.clone(), deadline }).collect();
        let events = Fingerprint::of_write(&version, target.subresource != "status");
        let effect =
            stored.as_ref().map_or(WriteEffect::Changed, |after| WriteEffect::of(write, before.as_deref(), after));
        if effect == WriteEffect::Changed {
            call.span.note_write(events);
        }
        queue.update(|keys, _| keys.records.expect(key, events, effect, pending));
        Ok(stored)
    }
}
