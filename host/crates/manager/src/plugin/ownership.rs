//! Which of a plugin's keys this host may run: all of them while it leads, or those of the shards that it holds.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use pintle_core::{ApiError, ControllerId, Key, reason, status::Problem};
use pintle_kube::WriteGate;
use pintle_runtime::shards::{ReportEntry, Share};
use smol_str::SmolStr;

use super::Version;
use crate::services::Services;

/// Of the annotations on the election's Lease that give the sharded controllers' counts.
pub(crate) const PLAN_PREFIX: &str = "shards.pintle.dev/";

pub(crate) struct Ownership {
    services: Arc<Services>,
    annotation: String,
    /// The gate is that of the shards. With none, the share is whole and the leader's gate decides.
    current: RwLock<(Share, Option<WriteGate>)>,
    /// The candidate whose canary needs every key on this host.
    pub canary: Mutex<Weak<Version>>,
    pub view: Mutex<ShardView>,
}

/// What the last round has shown of a sharded controller.
#[derive(Clone, Default)]
pub(crate) struct ShardView {
    /// The other replicas, by name.
    pub others: Vec<(SmolStr, ReportEntry)>,
    /// Why `spec.shards` cannot be obeyed.
    pub problem: Option<Problem>,
}

impl Ownership {
    pub(super) fn new(id: &ControllerId, services: Arc<Services>) -> Self {
        // A controller of this name may have been sharded so lately that the election has yet to read of it.
        let share = if services.fenced.lock().contains(&id.mark()) { Share::NONE } else { Share::WHOLE };
        Self {
            annotation: format!("{PLAN_PREFIX}{}", id.mark()),
            current: RwLock::new((share, (!share.is_whole()).then(WriteGate::closed))),
            canary: Mutex::default(),
            view: Mutex::default(),
            services,
        }
    }

    pub fn share(&self) -> Share {
        self.current.read().0
    }

    /// Call it with the key table locked, so that a key begins under the gate of its own share.
    pub fn set(&self, share: Share, gate: &WriteGate) {
        *self.current.write() = (share, (!share.is_whole()).then(|| gate.clone()));
    }

    /// For a reconcile that begins now. It keeps this gate, which never opens again once its deadline has been missed.
    pub fn shard_gate(&self) -> Option<WriteGate> {
        self.current.read().1.clone()
    }

    /// The gate for a call that has no shard.
    pub fn leaders_gate(&self) -> Result<&WriteGate, ApiError> {
        match self.is_planned() {
            true => {
                Err(ApiError::new(reason::NOT_LEADER, "the controller has been sharded since this reconcile began"))
            }
            false => Ok(&self.services.gate),
        }
    }

    pub fn runs_all(&self) -> bool {
        self.share().is_whole() && self.runs_any()
    }

    pub fn runs_any(&self) -> bool {
        match &*self.current.read() {
            (_, None) => self.services.gate.is_open() && !self.is_planned(),
            (share, Some(gate)) => !share.shards.is_empty() && gate.is_open(),
        }
    }

    /// If the controller is sharded and this host does not run the key, says who does.
    pub fn elsewhere(&self, key: &Key) -> Option<String> {
        let share = Some(self.share()).filter(|share| !share.is_whole() && !share.has(key))?;
        let (shard, count, view) = (share.shard_of(key), share.count, self.view.lock());
        Some(match view.others.iter().find(|(_, entry)| entry.count == count && entry.claims.contains(shard)) {
            Some((name, _)) => format!("its key is in shard {shard} of {count}, which the replica {name} runs"),
            None if count == 0 => "the controller's keys are with the leader, or on their way from or to it".into(),
            None => format!("its key is in shard {shard} of {count}, which is between two replicas"),
        })
    }

    fn is_planned(&self) -> bool {
        self.services.notes.get(&self.annotation).is_some()
    }
}
