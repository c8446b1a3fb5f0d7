//! Has a diff give way to live work.

use std::time::{Duration, Instant};

use crate::Host;

/// Timers are too coarse to rest after less work than this.
const SLICE: Duration = Duration::from_millis(5);
/// While any controller is busy, the diff gets one turn in eight, as low priority does in the queue.
const REST_PER_WORK: u32 = 7;
const LONGEST_REST: Duration = Duration::from_secs(1);

pub(super) struct Pace<'a> {
    host: &'a Host,
    since: Instant,
}

impl<'a> Pace<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self { host, since: Instant::now() }
    }

    pub async fn give_way(&mut self) {
        let worked = self.since.elapsed();
        if worked < SLICE {
            return;
        }
        let is_busy = self.host.controllers().iter().any(|it| it.workers.busy() + it.inbox.waiting() > 0);
        match is_busy {
            true => tokio::time::sleep(LONGEST_REST.min(worked * REST_PER_WORK)).await,
            false => tokio::task::yield_now().await,
        }
        self.since = Instant::now();
    }
}
