//! One replica's hold on one controller's shards. A shard goes from `claimed` to `running` to `draining`, and is then released.

use std::{collections::BTreeSet, mem};

use smol_str::SmolStr;

use super::{ReportEntry, ShardLoad, ShardOffer, ShardSet, Share};

/// How a controller stands on this replica. It must be read after the last [`Share`] has been put in force.
#[derive(Clone, Debug, Default)]
pub struct Local {
    /// How many shards it should have, if this replica leads. None until its manifest has been loaded or is known to be gone.
    pub wanted: Option<u32>,
    pub offer: Option<ShardOffer>,
    /// No key outside the share runs, and other replicas' caches have had time to show those keys' writes.
    pub is_drained: bool,
    pub load: ShardLoad,
}

#[derive(Default)]
pub(super) struct Holding {
    pub local: Local,
    /// The controller is in the plan, or may be soon. So leading gives no right to its keys.
    pub is_fenced: bool,
    /// The version of the plan that this replica asked to add the controller to. That write may yet arrive.
    pub added_to: Option<SmolStr>,
    /// Zero while the plan gives it no shards.
    pub count: u32,
    pub claimed: ShardSet,
    pub running: ShardSet,
    pub draining: ShardSet,
    /// Another replica has yet to release a shard that is meant for this one.
    pub is_waiting: bool,
    pub gained_in: u64,
    /// Each replica with its `gained_in`, as last seen.
    pub gains_seen: BTreeSet<(SmolStr, u64)>,
    /// Shards that may have a new holder.
    pub moved: ShardSet,
}

impl Holding {
    pub fn share(&self) -> Share {
        if self.is_fenced { Share { count: self.count, shards: self.running } } else { Share::WHOLE }
    }

    pub fn held(&self) -> ShardSet {
        self.claimed | self.running | self.draining
    }

    pub fn entry(&self) -> ReportEntry {
        let Self { local: Local { offer, load, .. }, count, draining, gained_in, .. } = self;
        let (offer, load, claims) = (offer.clone(), load.clone(), self.claimed | self.running);
        ReportEntry { offer, count: *count, claims, draining: *draining, gained_in: *gained_in, load }
    }

    /// Runs the claimed shards. Nobody contests them, and the plan has their count.
    pub fn confirm(&mut self, round: u64) {
        if !self.claimed.is_empty() {
            self.running |= mem::take(&mut self.claimed);
            self.gained_in = round;
        }
    }

    /// Drains what is not in `target`, and claims what of it is free.
    pub fn aim_at(&mut self, target: ShardSet, blocked: ShardSet) {
        self.draining |= self.running - target;
        self.running = self.running & target;
        self.claimed = target - self.running - self.draining - blocked;
        self.is_waiting = self.running | self.claimed != target;
    }

    pub fn give_up(&mut self) {
        self.aim_at(ShardSet::EMPTY, ShardSet::EMPTY);
    }
}
