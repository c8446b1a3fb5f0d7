//! What a replica tells the others. Replicas of different releases read it, so a field may be added but not changed.

use std::{collections::BTreeMap, fmt, str::FromStr};

use pintle_core::{
    Key,
    status::{Degradation, FanOut, Fight},
};
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::ShardSet;

/// Each report has a name of its own, and is never edited. So a request that arrives late cannot overwrite a newer
/// report, and whoever removes an expired one cannot remove its successor.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReportId {
    /// A process that restarts is another replica.
    pub replica: SmolStr,
    pub round: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ShardReport {
    /// Its hostname, which in a cluster is the name of its Pod.
    pub name: SmolStr,
    /// How long the others must respect its claims, from when they first see this report.
    pub duration_ms: u32,
    pub controllers: BTreeMap<SmolStr, ReportEntry>,
    /// Keys that its reconciles have enqueued for other replicas.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Message>,
    /// By the sender, the numbers of the messages that it has taken.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub receipts: BTreeMap<SmolStr, Vec<u64>>,
}

/// About one controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReportEntry {
    /// None if it cannot run the controller.
    pub offer: Option<ShardOffer>,
    /// How many shards the next two are out of.
    pub count: u32,
    /// Those that it runs, or is about to.
    pub claims: ShardSet,
    /// Those that it gives up, and that nobody else may run yet.
    #[serde(skip_serializing_if = "ShardSet::is_empty")]
    pub draining: ShardSet,
    /// The last round in which it began to run a shard.
    pub gained_in: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub load: ShardLoad,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ShardOffer {
    /// Stands for the spec and the components that run.
    pub version: SmolStr,
    /// It cannot load the version that its manifest asks for.
    #[serde(skip_serializing_if = "is_default")]
    pub is_stalled: bool,
}

/// A replica's part of the controller's status. It has no failure's message, which may quote an object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ShardLoad {
    #[serde(skip_serializing_if = "is_default")]
    pub queued: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub active: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub failing: usize,
    /// Whether any reconcile of the running version has.
    pub has_succeeded: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub degraded: Option<Degradation>,
    #[serde(skip_serializing_if = "is_default")]
    pub fights: Vec<Fight>,
    /// Writes that wait for the write limit.
    #[serde(skip_serializing_if = "is_default")]
    pub braked: usize,
    /// How many keys keep waking themselves, and the first of them.
    #[serde(skip_serializing_if = "is_default")]
    pub looping: Option<(usize, Key)>,
    /// How many children have an owner that is in no watch, and the first of those owners.
    #[serde(skip_serializing_if = "is_default")]
    pub uncovered: Option<(usize, Key)>,
    #[serde(skip_serializing_if = "is_default")]
    pub fan_outs: Vec<FanOut>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub number: u64,
    pub controller: SmolStr,
    pub key: Key,
    #[serde(default, skip_serializing_if = "is_default")]
    pub delay_ms: u64,
    /// If it is set, the key is not to run. Its object had this UID, and was deleted with its children orphaned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaning: Option<SmolStr>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl ReportEntry {
    /// The shards out of `count` that it keeps others from. With another count, its keys may be in any.
    pub(super) fn blocks(&self, count: u32) -> ShardSet {
        let held = self.claims | self.draining;
        if held.is_empty() || self.count == count { held } else { ShardSet::all(count) }
    }
}

impl ShardLoad {
    /// Of the whole controller.
    pub fn sum<'a>(loads: impl IntoIterator<Item = &'a Self>) -> Self {
        let (mut sum, mut degraded) = (Self::default(), Vec::new());
        for load in loads {
            sum.queued += load.queued;
            sum.active += load.active;
            sum.failing += load.failing;
            sum.has_succeeded |= load.has_succeeded;
            sum.fights.extend(load.fights.iter().cloned());
            sum.braked += load.braked;
            sum.looping = joined(sum.looping, load.looping.clone());
            sum.uncovered = joined(sum.uncovered, load.uncovered.clone());
            sum.fan_outs.extend(load.fan_outs.iter().cloned());
            degraded.extend(&load.degraded);
        }
        // Every replica sees the same changes, so several may coalesce one kind.
        sum.fan_outs.sort();
        sum.fan_outs.dedup_by(|later, first| later.kind() == first.kind());
        // Every replica must pick the same cause, in whatever order it has the loads.
        let worst = degraded.iter().max_by_key(|it| (it.keys, &it.cause));
        sum.degraded = worst.map(|worst| Degradation {
            keys: degraded.iter().map(|it| it.keys).sum(),
            cause: worst.cause.clone(),
            total: !sum.has_succeeded && degraded.iter().any(|it| it.total),
        });
        sum
    }
}

fn joined(one: Option<(usize, Key)>, other: Option<(usize, Key)>) -> Option<(usize, Key)> {
    one.into_iter().chain(other).reduce(|(count, first), (more, other)| (count + more, first.min(other)))
}

impl fmt::Display for ReportId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.replica, self.round)
    }
}

impl FromStr for ReportId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (replica, round) = text.split_once('.').ok_or(())?;
        Ok(Self { replica: replica.into(), round: round.parse().map_err(drop)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_keys_fail_only_if_no_replica_has_had_a_success() {
        let failing = |keys, cause: &str| ShardLoad {
            degraded: Some(Degradation { keys, cause: cause.into(), total: true }),
            ..ShardLoad::default()
        };
        let (few, many) = (failing(1, "Crashed"), failing(2, "Invalid"));
        let sum = |other| ShardLoad::sum([&few, &many, &other]).degraded.unwrap();
        assert_eq!(sum(ShardLoad::default()), Degradation { keys: 3, cause: "Invalid".into(), total: true });
        assert!(!sum(ShardLoad { has_succeeded: true, ..ShardLoad::default() }).total);
    }

    #[test]
    fn the_replicas_warnings_add_up_and_name_each_kind_once() {
        let key = |kind: &str, name: &str| Key { kind: kind.into(), name: name.into(), ..Key::default() };
        let fan_out = |kind, name| FanOut { object: key(kind, name), keys: 100 };
        let one =
            ShardLoad { looping: Some((2, key("A", "y"))), fan_outs: vec![fan_out("B", "y")], ..ShardLoad::default() };
        let fan_outs = vec![fan_out("A", "z"), fan_out("B", "x")];
        let other = ShardLoad { looping: Some((1, key("A", "x"))), fan_outs: fan_outs.clone(), ..ShardLoad::default() };
        let sum = ShardLoad::sum([&one, &ShardLoad::default(), &other]);
        assert_eq!((sum.looping, sum.uncovered, sum.fan_outs), (Some((3, key("A", "x"))), None, fan_outs));
    }
}
