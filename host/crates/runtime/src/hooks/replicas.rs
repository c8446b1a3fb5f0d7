//! What each replica says that it can serve, so that the leader registers nothing sooner.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HookReport {
    /// For people.
    pub name: SmolStr,
    /// Rises with each report, to show that it lives.
    pub beat: u64,
    /// It has not been ready for so long that no Service sends to it.
    pub is_out_of_service: bool,
    /// The ID of its certificate. Empty if it has none.
    pub certificate: SmolStr,
    /// Each is a controller's name, with the ID of an offer, the name of a CRD, or the ID of the converter that runs.
    pub serves: BTreeSet<(SmolStr, SmolStr)>,
}

/// The other replicas, by ID. Their clocks are not trusted: a report is as old as this host has seen it unchanged.
#[derive(Default)]
pub struct Replicas(BTreeMap<String, (HookReport, Instant)>);

impl Replicas {
    pub fn observe(&mut self, reports: impl IntoIterator<Item = (String, HookReport)>, now: Instant) {
        let mut earlier = std::mem::take(&mut self.0);
        for (id, report) in reports {
            let unchanged = earlier.remove(&id).filter(|(known, _)| *known == report);
            self.0.insert(id, unchanged.unwrap_or((report, now)));
        }
    }

    /// Those that the API server may send a request to.
    pub fn in_service(&self, expiry: Duration, now: Instant) -> impl Iterator<Item = &HookReport> {
        let live = self.0.values().filter(move |(_, since)| now < *since + expiry);
        live.map(|(report, _)| report).filter(|report| !report.is_out_of_service)
    }

    pub fn silent(&self, expiry: Duration, now: Instant) -> impl Iterator<Item = &String> {
        self.0.iter().filter(move |(_, (_, since))| now >= *since + expiry).map(|(id, _)| id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_counts_until_it_is_silent_or_out_of_service() {
        let (mut replicas, start, expiry) = (Replicas::default(), Instant::now(), Duration::from_secs(30));
        let report = |name: &str, beat, is_out_of_service| {
            (name.to_owned(), HookReport { name: name.into(), beat, is_out_of_service, ..HookReport::default() })
        };
        replicas.observe([report("a", 1, false), report("b", 1, false), report("c", 1, false)], start);
        assert_eq!(replicas.in_service(expiry, start).count(), 3);
        replicas.observe([report("a", 2, false), report("b", 1, false), report("c", 2, true)], start + expiry);
        assert_eq!(Vec::from_iter(replicas.in_service(expiry, start + expiry).map(|it| &it.name)), ["a"]);
        assert_eq!(Vec::from_iter(replicas.silent(expiry, start + expiry)), ["b"]);
    }
}
