//! The key table on simulated time, with a worker that the tests play.

mod canaries;
mod degrading;
mod echoes;
mod fan_outs;
mod increments;
mod narrowing;
mod queueing;
mod sharding;
mod subscribing;
mod swaps;
mod world;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use pintle_core::{
    Backoff, Digest, Key, ObjectVersion, reason,
    request::{Failure, Outcome},
};

use super::{
    Priority::{High, Low},
    health::LastFailure,
    record::Record,
    *,
};
use crate::fault::{Fault, FaultKind};

const BACKOFF: Backoff = Backoff { base: ms(5), cap: ms(40) };
const NOW: Duration = Duration::ZERO;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn key(number: usize) -> Arc<Key> {
    Arc::new(Key { name: number.to_string().into(), ..Key::default() })
}

type Result = std::result::Result<Outcome, Fault>;

const DONE: Result = Ok(Outcome::Done);

fn error(max_retries: Option<u32>, min_delay: Duration) -> Result {
    Ok(Outcome::Error { failure: Failure { reason: "Failed".into(), message: "no".into() }, max_retries, min_delay })
}

fn failure() -> Result {
    error(None, NOW)
}

fn terminal() -> Result {
    Ok(Outcome::Terminal(Failure { reason: "Invalid".into(), message: "no".into() }))
}

fn trap() -> Result {
    Err(Fault::new(FaultKind::Trap, "trapped".into()))
}

fn object_version(number: u32) -> ObjectVersion {
    ObjectVersion { sort_key: String::new(), uid: "uid".into(), resource_version: number.to_string() }
}

fn topic(name: &str) -> Topic<u8> {
    Topic::Object { source: 0, sort_key: name.into() }
}

struct Sim {
    table: KeyTable<u8, ()>,
    now: Instant,
}

impl Sim {
    fn new(backoff: Backoff) -> Self {
        let now = Instant::now();
        Self { table: KeyTable::new(backoff, None, now), now }
    }

    fn add(&mut self, key: &Key, priority: Priority, delay: Duration) {
        self.table.add(key, priority, delay, WakeReason::Swap, self.now);
    }

    /// Takes and begins the next key, if one is due.
    fn start(&mut self) -> Option<(Arc<Key>, Begun<()>)> {
        let key = self.table.take(self.now)?.key;
        let begun = self.table.begin(&key, self.now);
        Some((key, begun))
    }

    fn start_key(&mut self, key: &Arc<Key>) -> Begun<()> {
        self.add(key, High, NOW);
        let (started, begun) = self.start().unwrap();
        assert_eq!(started, *key);
        begun
    }

    fn finish(&mut self, key: &Arc<Key>, result: Result) -> Next {
        self.finish_as(key, result, false)
    }

    fn finish_as(&mut self, key: &Arc<Key>, result: Result, is_object_gone: bool) -> Next {
        let ended =
            Ended { result: &result, digest: Digest::of(b""), is_object_gone, is_kind_gone: false, content: None };
        self.table.finish(key, ended, self.now).next
    }

    /// Waits for the next key and runs it. Tells how long the wait was.
    fn run_next(&mut self, result: Result) -> (Duration, Next) {
        let waited = self.table.records.next_due().unwrap() - self.now;
        self.now += waited;
        let (key, _) = self.start().unwrap();
        (waited, self.finish(&key, result))
    }

    fn due_in(&self, key: &Key) -> Option<Duration> {
        self.table.records.state_of(key, self.now).due_in
    }
}
