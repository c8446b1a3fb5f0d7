//! Asks the host for its status at each interval, and for what the open page shows.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use pintle_core::Key;
use pintle_manager::debug::admin;
use tokio::{
    sync::{mpsc, watch},
    time::{MissedTickBehavior, interval_at},
};

use super::model::{Page, Update};
use crate::cli::{explain, monitor::Monitor};
use crate::printable;

pub(super) async fn run(
    mut monitor: Monitor,
    interval: Duration,
    mut page: watch::Receiver<Page>,
    updates: mpsc::UnboundedSender<Update>,
) -> Infallible {
    let mut ticks = interval_at((Instant::now() + interval).into(), interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let send = |update: anyhow::Result<Update>| {
        drop(updates.send(update.unwrap_or_else(|error| Update::Trouble(format!("{error:#}")))));
    };
    loop {
        tokio::select! {
            _ = ticks.tick() => {
                let earlier = monitor.host().place().to_owned();
                let status = monitor.status().await;
                if monitor.host().place() != earlier {
                    send(Ok(Update::OtherHost));
                }
                send(status.map(|(status, _)| Update::Status(status, Instant::now())));
            }
            Ok(()) = page.changed() => {}
        }
        let page = page.borrow_and_update().clone();
        match &page {
            Page::Controllers => {}
            Page::Failures(controller) => send(monitor.failures(controller).await.map(|it| Update::Failures(page, it))),
            Page::Explanation(controller, key) => {
                send(explanation(&monitor, controller, key).await.map(|text| Update::Explanation(page, text)));
            }
        }
    }
}

async fn explanation(monitor: &Monitor, controller: &str, key: &Key) -> anyhow::Result<String> {
    let Key { cluster, group, kind, namespace, name } = key;
    if kind.is_empty() {
        let failing = monitor.failures(controller).await?.first.into_iter().find(|failing| failing.key == *key);
        let error = failing.map_or("It no longer fails.".into(), |failing| printable::indented(&failing.message, ""));
        return Ok(format!("This key names no object.\n\n{error}"));
    }
    // With the dot, an empty group is the core one.
    let kind = format!("{kind}.{group}");
    let query =
        [("kind", &*kind), ("namespace", namespace), ("name", name), ("cluster", cluster), ("controller", controller)];
    Ok(explain::describe(monitor.host().get(admin::EXPLAIN_PATH, &query).await?.0))
}
