//! The bounds on a manifest's fields, for both validation and the CRD.

use std::{ops::RangeInclusive, time::Duration};

pub const MAX_NAME_BYTES: usize = 63;
pub const WORKERS: RangeInclusive<u32> = 1..=256;
/// A set of shards is one `u64`.
pub const MAX_SHARDS: u32 = 64;
/// A 32-bit guest cannot address more.
pub const MEMORY: RangeInclusive<u64> = 1 << 20..=4 << 30;
pub const TIMEOUT: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(3600);
pub const WRITES_PER_MINUTE: RangeInclusive<u32> = 1..=1_000_000;
pub const CANARY_PERCENT: RangeInclusive<u8> = 1..=100;
pub const CANARY_DURATION: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(7 * 24 * 3600);
pub const MAX_CANARY_KEYS: u32 = 10_000;
pub const MAX_PREDICATES: usize = 64;
/// Each may cost a watch.
pub const MAX_SECRETS: usize = 64;
pub const MAX_ALLOWED_HOSTS: usize = 256;
/// Of each of `admission` and `conversion`.
pub const MAX_HOOK_ENTRIES: usize = 64;
/// The API server waits no longer.
pub const HOOK_TIMEOUT: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(30);
