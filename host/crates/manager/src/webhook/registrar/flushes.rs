//! Has the API server drop what an earlier converter gave it, but only if the one that runs now gives something else.
//!
//! Its watch cache keeps converted objects until they are written. To drop it ends every watch on the kind, so the leader
//! first puts the live objects to both converters.

use std::{collections::HashMap, sync::Arc};

use futures::FutureExt;
use pintle_core::{Projection, Query, Resource};
use pintle_runtime::hooks::conversion::{self, Definition};
use smol_str::SmolStr;
use tokio::sync::oneshot;

use super::{
    crds::{Crd, Stamp},
    round::Round,
};
use crate::{api::Offline, plugin::Converter, services::Services, webhook::conversion::convert};

/// With more of them since the last check, it flushes unchecked.
const MAX_EARLIER: usize = 4;

/// By the CRD's name.
#[derive(Default)]
pub struct Flushes(HashMap<String, History>);

#[derive(Default)]
struct History {
    /// Those that have run here since the last check, the newest last.
    converters: Vec<Arc<Converter>>,
    /// Of the newest against the others. Dropping it ends the work.
    comparison: Option<oneshot::Receiver<bool>>,
    is_same: Option<bool>,
}

impl Flushes {
    pub fn keep_only(&mut self, marked: &[Crd]) {
        self.0.retain(|name, _| marked.iter().any(|crd| crd.object.name() == name));
    }

    /// The stamp that the CRD should have, if that differs from the one that it has.
    pub fn next_stamp(&mut self, round: &Round<'_>, crd: &Crd, holder: &str) -> Option<Stamp> {
        let plugin = &round.controllers.iter().find(|controller| controller.name() == holder)?.plugin;
        let running =
            plugin.running()?.converter.clone().filter(|it| it.crds.iter().any(|it| it == crd.object.name()))?;
        let (stamp, history) = (crd.stamp.as_ref()?, self.0.entry(crd.object.name().into()).or_default());
        if history.converters.last().is_none_or(|newest| newest.id != running.id) {
            history.converters.drain(..history.converters.len().saturating_sub(MAX_EARLIER));
            history.converters.push(running.copy());
            (history.comparison, history.is_same) = (None, None);
        }
        if stamp.checked == running.id && history.converters.len() == 1 {
            return None;
        }
        // A replica that still ran an earlier one would fill the cache with that again.
        let item = (SmolStr::new(holder), running.id.clone());
        if !round.replicas.iter().all(|replica| replica.serves.contains(&item)) {
            return None;
        }
        let knows_all = history.converters[0].id == stamp.checked;
        let is_same = if knows_all { history.compare(round.host.services(), &crd.definition)? } else { false };
        let flushed = if is_same { stamp.flushed.clone() } else { format!("{:08x}", fastrand::u32(..)).into() };
        Some(Stamp { checked: running.id.clone(), flushed })
    }

    /// Call this once that stamp is stored.
    pub fn note_stamped(&mut self, crd: &Crd) {
        if let Some(history) = self.0.get_mut(crd.object.name()) {
            *history = History { converters: Vec::from_iter(history.converters.pop()), ..History::default() };
        }
    }
}

impl History {
    /// None while that is being worked out.
    fn compare(&mut self, services: &Arc<Services>, definition: &Definition) -> Option<bool> {
        let answer = self.comparison.get_or_insert_with(|| {
            let (mut sender, answer) = oneshot::channel();
            let (services, converters, definition) = (services.clone(), self.converters.clone(), definition.clone());
            pintle_supervisor::spawn("compares converters", async move {
                tokio::select! {
                    is_same = agree(&services, &converters, &definition) => drop(sender.send(is_same)),
                    () = sender.closed() => {}
                }
                services.hooks_changed.notify_one();
            });
            answer
        });
        if self.is_same.is_none() {
            self.is_same = answer.now_or_never().map(Result::unwrap_or_default);
        }
        self.is_same
    }
}

/// Whether the last converter does to each object what the others did. What cannot be told counts as a difference.
async fn agree(services: &Services, converters: &[Arc<Converter>], definition: &Definition) -> bool {
    let Some((newest, earlier)) = converters.split_last() else { return false };
    for from in &definition.versions {
        let resource = Arc::new(Resource { version: from.clone(), ..definition.resource.clone() });
        let Ok(objects) = services.home.client().list(&resource, &Query::default(), Projection::default()).await else {
            return false;
        };
        for to in definition.versions.iter().filter(|to| *to != from) {
            let knows_way = |it: &&Arc<Converter>| {
                conversion::steps(&it.description.hooks, &resource.group, &resource.kind, from, to).is_some()
            };
            for object in &objects {
                let result_of = async |converter: &Arc<Converter>| {
                    let converted =
                        convert(Arc::new(Offline::default()), std::slice::from_ref(converter), object.clone(), to)
                            .await;
                    converted.ok().and_then(|object| object.decode::<serde_json::Value>().ok())
                };
                let expected = result_of(newest).await;
                for converter in earlier.iter().filter(knows_way) {
                    if result_of(converter).await != expected {
                        return false;
                    }
                }
            }
        }
    }
    true
}
