//! The task that has the statuses of one kind's objects written whenever they may be out of date. Only the leader does.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::sleep_until,
};

use super::{
    status_keeper::{StatusEntry, StatusKeeper},
    vouchers::Vouchers,
};
use crate::Host;

/// After writing. Two hosts that both take an object for theirs may disagree about it for ever.
pub const PAUSE: Duration = Duration::from_millis(200);

pub struct StatusWriter {
    host: Arc<Host>,
    pub vouchers: Vouchers,
    /// None until they are known.
    objects: Mutex<Option<Vec<StatusEntry>>>,
    changed: Arc<Notify>,
    rounds: watch::Sender<()>,
}

impl StatusWriter {
    pub fn new(host: Arc<Host>, vouchers: Vouchers) -> Self {
        Self { host, vouchers, objects: Mutex::default(), changed: Arc::default(), rounds: watch::Sender::default() }
    }

    /// Notify this when any object's status may need writing.
    pub fn waker(&self) -> Arc<Notify> {
        self.changed.clone()
    }

    /// Ticks on the leader whenever it has been woken.
    pub fn rounds(&self) -> watch::Receiver<()> {
        self.rounds.subscribe()
    }

    pub fn set_objects(&self, objects: Vec<StatusEntry>) {
        *self.objects.lock() = Some(objects);
        self.changed.notify_one();
    }

    pub async fn run(&self) -> Infallible {
        let host = &*self.host;
        let (mut keeper, mut gate) = (StatusKeeper::new(host, &self.vouchers), host.gate().changes());
        loop {
            if !host.gate().is_open() {
                // Another leader may have come between.
                keeper = StatusKeeper::new(host, &self.vouchers);
                host.gate().opened().await;
            }
            self.rounds.send_replace(());
            let entries = self.objects.lock().clone();
            if keeper.update_all(entries).await {
                tokio::time::sleep(PAUSE).await;
            }
            tokio::select! {
                () = self.changed.notified() => {}
                _ = gate.changed() => {}
                () = sleep_until(keeper.next.unwrap_or_else(Instant::now).into()), if keeper.next.is_some() => {}
            }
        }
    }
}
