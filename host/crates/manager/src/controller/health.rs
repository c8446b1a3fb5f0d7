//! The task that tells the status when lasting failures come and go. It sleeps while no key fails.

use std::{sync::Arc, time::Instant};

use crate::{plugin::Plugin, queue::Queue};

pub(super) async fn run(plugin: Arc<Plugin>, queue: Arc<Queue>) {
    let (grace, mut told) = (plugin.services.timers.failure_grace, None);
    loop {
        if told.is_none() {
            queue.failures.notified().await;
        }
        // This also bounds how often failures have the status written.
        tokio::time::sleep(grace).await;
        let degradation = queue.read().degradation(grace, Instant::now());
        if std::mem::replace(&mut told, degradation) != told {
            plugin.changed.send_replace(());
        }
    }
}
