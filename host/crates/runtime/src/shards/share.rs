//! Sets of shards, and which shard a key is in.

use std::{
    fmt,
    ops::{BitAnd, BitOr, BitOrAssign, Sub},
};

use pintle_core::{Key, manifest::MAX_SHARDS, rate_limit::Rate};
use serde::{Deserialize, Serialize};

const _: () = assert!(MAX_SHARDS <= u64::BITS);

/// One bit for each shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardSet(u64);

impl ShardSet {
    pub const EMPTY: Self = Self(0);

    pub fn all(count: u32) -> Self {
        (0..count).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0 == 0
    }

    pub fn len(&self) -> u32 {
        self.0.count_ones()
    }

    pub fn contains(self, shard: u32) -> bool {
        self.0 >> shard & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = u32> {
        (0..u64::BITS).filter(move |shard| self.contains(*shard))
    }

    pub fn lowest(self, count: u32) -> Self {
        self.iter().take(count as usize).collect()
    }
}

impl FromIterator<u32> for ShardSet {
    fn from_iter<I: IntoIterator<Item = u32>>(shards: I) -> Self {
        Self(shards.into_iter().fold(0, |bits, shard| bits | 1 << shard))
    }
}

impl BitOr for ShardSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for ShardSet {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for ShardSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for ShardSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl fmt::Display for ShardSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// The part of a controller's keys that one replica runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// How many shards the keys are hashed into. Zero while they move between the leader and the shards.
    pub count: u32,
    pub shards: ShardSet,
}

impl Share {
    /// The controller is not sharded, so all keys run here if this replica leads.
    pub const WHOLE: Self = Self { count: 1, shards: ShardSet(1) };
    pub const NONE: Self = Self { count: 0, shards: ShardSet::EMPTY };

    pub fn is_whole(self) -> bool {
        self.count == 1
    }

    pub fn has(self, key: &Key) -> bool {
        self.shards.contains(self.shard_of(key))
    }

    /// Every replica and every release must agree on it.
    pub fn shard_of(self, Key { cluster, group, kind, namespace, name }: &Key) -> u32 {
        match self.count {
            0 | 1 => 0,
            count => (hash([cluster, group, kind, namespace, name].map(|it| it.as_str())) % u64::from(count)) as u32,
        }
    }

    /// What it has and `other` lacks. Shards of different counts have nothing in common.
    pub fn without(self, other: Self) -> Self {
        Self { shards: if self.count == other.count { self.shards - other.shards } else { self.shards }, ..self }
    }

    /// Its part of the controller's rate, so that the replicas' parts add up to no more.
    pub fn of_rate(self, Rate { interval, burst }: Rate) -> Rate {
        // A shard that is being drained may still finish its writes.
        let (held, count) = (self.shards.len().max(1), self.count.max(1));
        Rate { interval: interval * count / held, burst: burst * held / count }
    }
}

/// FNV-1a, and then MurmurHash3's finalizer, since FNV's low bits depend only on the input's low bits.
pub(super) fn hash<'a>(parts: impl IntoIterator<Item = &'a str>) -> u64 {
    let bytes = parts.into_iter().flat_map(|part| part.bytes().chain(*b"/"));
    let fnv = bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let mix = |hash: u64, factor: u64| (hash ^ hash >> 33).wrapping_mul(factor);
    [0xff51_afd7_ed55_8ccd, 0xc4ce_b9fe_1a85_ec53, 1].into_iter().fold(fnv, mix)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn widget(number: u32) -> Key {
        format!("/example.com/Widget/shop/widget-{number}").parse().unwrap()
    }

    #[test]
    fn a_keys_shard_never_changes() {
        let share = Share { count: 64, shards: ShardSet::EMPTY };
        assert_eq!([0, 1, 2, 3].map(|number| share.shard_of(&widget(number))), [21, 61, 26, 17]);
    }

    #[test]
    fn a_third_of_the_shards_has_about_a_third_of_the_keys() {
        for first in [0, 4, 8] {
            let share = Share { count: 12, shards: (first..first + 4).collect() };
            let keys = (0..5000).filter(|number| share.has(&widget(*number))).count();
            assert!((1550..1800).contains(&keys), "{keys}");
        }
    }

    #[test]
    fn the_parts_of_a_rate_add_up_to_it() {
        let part = |held| Share { count: 12, shards: ShardSet::all(held) }.of_rate(Rate::per_minute(600));
        let per_minute = |rate: Rate| (Duration::from_secs(60).div_duration_f64(rate.interval).round(), rate.burst);
        assert_eq!([5, 4, 3].map(|held| per_minute(part(held))), [(250.0, 25), (200.0, 20), (150.0, 15)]);
        assert_eq!(per_minute(Share::WHOLE.of_rate(Rate::per_minute(600))), (600.0, 60));
    }
}
