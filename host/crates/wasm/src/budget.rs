//! The host's memory budget, which instances, live reads and compilers share. [`MemoryTable`] has the rules.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use pintle_runtime::{
    api::CallMemory,
    memory::{MemoryAccount, MemoryTable, NoRoom, ReservationId},
};
use tokio::sync::oneshot;

use crate::Stopwatch;

#[derive(Clone, Copy, Debug)]
pub struct MemoryLimits {
    pub budget: u64,
    /// The limit of the cgroup, at which the kernel would end the host and its compilers alike.
    pub container: Option<u64>,
}

/// Memory that can be given up at any time.
pub(crate) trait Warm: Send + Sync {
    fn clear(&self);
}

type Table = MemoryTable<oneshot::Sender<Result<(), NoRoom>>>;

pub struct Budget {
    pub limits: MemoryLimits,
    table: Mutex<Table>,
    warm: Mutex<Vec<Weak<dyn Warm>>>,
}

impl Budget {
    pub(crate) fn new(limits: MemoryLimits) -> Arc<Self> {
        Arc::new(Self { limits, table: Mutex::new(Table::new(limits.budget)), warm: Mutex::default() })
    }

    pub fn used(&self) -> u64 {
        self.table.lock().used()
    }

    /// How many calls wait for room.
    pub fn waiting(&self) -> usize {
        self.table.lock().waiting()
    }

    pub(crate) fn reserve(self: &Arc<Self>, account: MemoryAccount, warm_bytes: u64) -> Arc<Reservation> {
        let (id, (turn, waited)) = (self.table.lock().open(account, warm_bytes), Default::default());
        Arc::new(Reservation { budget: self.clone(), id, turn, waited })
    }

    /// It is cleared whenever a call has to wait.
    pub(crate) fn register(&self, warm: Weak<dyn Warm>) {
        let mut all = self.warm.lock();
        all.retain(|warm| warm.strong_count() > 0);
        all.push(warm);
    }

    pub(crate) fn free_warm(&self, bytes: u64) {
        self.update(|table| table.free_warm(bytes));
    }

    /// Keeps calls from waiting for this much of the warm memory, until the result is dropped.
    pub(crate) fn pin(self: &Arc<Self>, bytes: u64) -> PinnedMemory {
        self.update(|table| table.pin(bytes));
        PinnedMemory { budget: self.clone(), bytes }
    }

    fn clear_warm(&self) {
        let all: Vec<_> = self.warm.lock().iter().filter_map(Weak::upgrade).collect();
        all.iter().for_each(|warm| warm.clear());
    }

    fn update(&self, change: impl FnOnce(&mut Table)) {
        let mut table = self.table.lock();
        change(&mut table);
        while let Some((waiter, answer)) = table.next_answer() {
            // If it has just left, what it was granted goes back with its reservation.
            let _ = waiter.send(answer);
        }
    }
}

pub(crate) struct PinnedMemory {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        self.budget.update(|table| table.unpin(self.bytes));
    }
}

/// What one call or one compiler holds.
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    id: ReservationId,
    /// The table takes one request at a time.
    turn: tokio::sync::Mutex<()>,
    waited: Stopwatch,
}

impl Reservation {
    pub fn time_waited(&self) -> Duration {
        self.waited.read()
    }

    /// An instance's memory outlasts the call, until [`Budget::free_warm`].
    pub fn keep_warm(&self, bytes: u64) {
        self.budget.update(|table| table.keep_warm(self.id, bytes));
    }
}

#[async_trait]
impl CallMemory for Reservation {
    async fn grow(&self, bytes: u64) -> Result<(), NoRoom> {
        let _turn = self.turn.lock().await;
        let (waiter, mut answer) = oneshot::channel();
        self.budget.update(|table| table.request(self.id, bytes, waiter));
        if let Ok(answer) = answer.try_recv() {
            return answer;
        }
        self.waited.start();
        scopeguard::defer! {
            self.waited.stop();
            self.budget.update(|table| drop(table.withdraw(self.id)));
        }
        self.budget.clear_warm();
        answer.await.expect("only this call withdraws its request")
    }

    fn shrink(&self, bytes: u64) {
        self.budget.update(|table| table.shrink(self.id, bytes));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.update(|table| table.close(self.id));
    }
}
