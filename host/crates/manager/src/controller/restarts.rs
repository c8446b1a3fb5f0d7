//! The task that shows every object to a lasting instance that has had to start over, as a restarted process would see them.

use std::{sync::Arc, time::Duration};

use pintle_core::Backoff;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::inbox::Inbox;

/// The resync also runs the key that may have ended the instance, and must not make a tight loop of that.
const BACKOFF: Backoff = Backoff { base: Duration::from_secs(1), cap: Duration::from_secs(300) };
const CALM: Duration = Duration::from_secs(600);

/// Ends with the version whose `losses` these are.
pub(super) async fn run(inbox: Arc<Inbox>, mut losses: watch::Receiver<u32>) {
    let (mut in_a_row, mut last) = (0, Instant::now());
    while losses.changed().await.is_ok() {
        in_a_row = if last.elapsed() < CALM { in_a_row } else { 0 };
        let delay = BACKOFF.delay(in_a_row);
        tracing::warn!(
            "its lasting instance ended in a call, and its memory with it; resyncing all objects in {delay:?}"
        );
        inbox.plugin.changed.send_replace(());
        sleep(delay).await;
        losses.mark_unchanged();
        inbox.plugin.running().inspect(|version| version.watches.forget_replays());
        inbox.resync_all();
        (in_a_row, last) = (in_a_row + 1, Instant::now());
    }
}
