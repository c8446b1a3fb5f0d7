//! The newest report of each replica, and whether it still counts. No other replica's clock is trusted.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use smol_str::SmolStr;

use super::{ReportId, ShardReport};

#[derive(Default)]
pub(super) struct Peers {
    by_id: BTreeMap<SmolStr, Peer>,
    /// Reports that have expired or have a successor. Anyone may remove them.
    pub garbage: Vec<ReportId>,
}

struct Peer {
    round: u64,
    report: ShardReport,
    first_seen: Instant,
    is_live: bool,
}

impl Peers {
    /// The Lease had these `reports` at some time between `asked` and `answered`. A report's age counts from the later
    /// of these and up to the earlier, so a slow answer never makes one look older than it is.
    pub fn observe(&mut self, mut reports: Vec<(ReportId, ShardReport)>, asked: Instant, answered: Instant) {
        let earlier = std::mem::take(&mut self.by_id);
        self.garbage.clear();
        reports.sort_by(|(a, _), (b, _)| b.cmp(a));
        for (id, report) in reports {
            if self.by_id.contains_key(&id.replica) {
                self.garbage.push(id);
                continue;
            }
            let known = earlier.get(&id.replica).filter(|peer| peer.round == id.round);
            let first_seen = known.map_or(answered, |peer| peer.first_seen);
            let is_live = asked < first_seen + Duration::from_millis(report.duration_ms.into());
            self.garbage.extend((!is_live).then(|| id.clone()));
            self.by_id.insert(id.replica, Peer { round: id.round, report, first_seen, is_live });
        }
    }

    /// This replica is among them.
    pub fn live(&self) -> impl Iterator<Item = (&SmolStr, &ShardReport)> {
        self.by_id.iter().filter(|(_, peer)| peer.is_live).map(|(id, peer)| (id, &peer.report))
    }

    pub fn newest_of(&self, replica: &SmolStr) -> Option<ReportId> {
        self.by_id.get(replica).map(|peer| ReportId { replica: replica.clone(), round: peer.round })
    }
}
