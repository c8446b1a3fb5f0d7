//! The task that has the status looked at again while keys fail. Otherwise it sleeps.

use std::{sync::Arc, time::Instant};

use crate::{plugin::Plugin, queue::Queue};

pub(super) async fn run(plugin: Arc<Plugin>, queue: Arc<Queue>) {
    let (grace, mut is_degraded) = (plugin.services.timers.failure_grace, false);
    loop {
        if !is_degraded {
            queue.failures.notified().await;
        }
        tokio::time::sleep(grace).await;
        is_degraded = queue.read().degradation(grace, Instant::now()).is_some();
        plugin.changed.send_replace(());
    }
}
