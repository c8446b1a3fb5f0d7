//! Each controller's recent log lines, and the clients of `pintle logs` that follow them.
//!
//! A client gets lines of `CURSOR JSON`. One with no JSON ends the recent lines, and later ones are heartbeats. One with
//! no cursor is not from the log. A client that comes back names the last cursor that it saw.

mod backlog;
mod filter;

use std::{
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
pub use filter::{LineFields, LogsOrder};
use futures::{Stream, StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use pintle_kube::Catalog;
use serde_json::json;
use tokio::{sync::mpsc, time::timeout};
use tracing::Level;

use self::{
    backlog::Backlog,
    filter::{Filter, Line},
};

/// An empty line is sent after this much silence, so that each side notices if the other has gone.
pub const HEARTBEAT: Duration = Duration::from_secs(5);

const MAX_BACKLOG_BYTES: usize = 2 << 20;
/// How far a follower may fall behind before it misses lines.
const MAX_UNREAD_BYTES: usize = 1 << 20;

/// One for the process, as its log is.
pub static JOURNAL: LazyLock<Journal> = LazyLock::new(Journal::default);

#[derive(Default)]
pub struct Journal {
    state: Mutex<State>,
    /// Held while `tracing` asks again which levels are on, so that the newest answer is the one that stays.
    rebuilding: Mutex<()>,
}

#[derive(Default)]
struct State {
    backlog: Backlog,
    followers: Vec<Follower>,
    /// That of the last line. It is near the time in microseconds, so it also grows across a restart.
    cursor: u64,
}

struct Follower {
    filter: Filter,
    lines: mpsc::UnboundedSender<Bytes>,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    unread_bytes: AtomicUsize,
    missed_lines: AtomicUsize,
}

impl Journal {
    /// Whether someone follows this controller at this level. None stands for any controller.
    pub fn is_followed(&self, controller: Option<&str>, level: Level) -> bool {
        self.state.lock().followers.iter().any(|follower| follower.filter.raises(controller, level))
    }

    /// Passes a line to its followers. `is_logged` says that it is in the host's own log too, and only then is it kept.
    pub fn write(&self, subject: LineFields, json: &str, is_logged: bool) {
        let mut state = self.state.lock();
        state.cursor = (state.cursor + 1).max(Timestamp::now().as_microsecond() as u64);
        let line = Line::new(subject, state.cursor, json);
        for follower in state.followers.iter().filter(|follower| follower.filter.admits(&line, is_logged)) {
            follower.send(&line.text);
        }
        if is_logged {
            state.backlog.push(line, MAX_BACKLOG_BYTES);
        }
    }

    pub(super) fn has_lines_of(&self, controller: &str) -> bool {
        self.state.lock().backlog.lines_of(controller).next().is_some()
    }

    /// The recent lines, and then the new ones if the order is to follow. Dropping it lowers the level.
    pub(super) fn read(
        &'static self,
        order: LogsOrder,
        catalog: &Catalog,
    ) -> anyhow::Result<impl Stream<Item = Bytes> + use<>> {
        let filter = Filter::new(&order, catalog)?;
        let mut state = self.state.lock();
        let recent = state.backlog.lines_of(&order.controller).rev().filter(|line| filter.admits(line, true));
        let mut recent = Vec::from_iter(recent.take(order.tail.unwrap_or(usize::MAX)).map(|line| line.text.clone()));
        recent.reverse();
        recent.push(format!("{}\n", state.cursor).into());

        let feed = order.follow.then(|| {
            let ((sender, lines), progress) = (mpsc::unbounded_channel(), Arc::<Progress>::default());
            state.followers.push(Follower { filter, lines: sender, progress: progress.clone() });
            Feed { journal: self, lines, progress }
        });
        drop(state);
        self.apply_levels();
        let new = stream::unfold(feed, async |mut feed| Some((feed.as_mut()?.next().await, feed)));
        Ok(stream::iter(recent).chain(new))
    }

    fn apply_levels(&self) {
        let _alone = self.rebuilding.lock();
        tracing::callsite::rebuild_interest_cache();
    }
}

impl Follower {
    /// Never waits, so a slow client slows no reconcile.
    fn send(&self, line: &Bytes) {
        let Progress { unread_bytes, missed_lines } = &*self.progress;
        // Once it misses lines it goes on missing them until it has caught up, so that there is one gap to tell of.
        if unread_bytes.load(Relaxed) >= MAX_UNREAD_BYTES || missed_lines.load(Relaxed) > 0 {
            missed_lines.fetch_add(1, Relaxed);
        } else if self.lines.send(line.clone()).is_ok() {
            unread_bytes.fetch_add(line.len(), Relaxed);
        }
    }
}

/// A follower's other end.
struct Feed {
    journal: &'static Journal,
    lines: mpsc::UnboundedReceiver<Bytes>,
    progress: Arc<Progress>,
}

impl Feed {
    async fn next(&mut self) -> Bytes {
        if self.lines.is_empty()
            && let missed @ 1.. = self.progress.missed_lines.swap(0, Relaxed)
        {
            let message = format!("{missed} line(s) were skipped, because they were not read in time");
            let notice = json!({"ts": format!("{:.3}", Timestamp::now()), "level": "warn", "message": message});
            return format!(" {notice}\n").into();
        }
        let Ok(Some(line)) = timeout(HEARTBEAT, self.lines.recv()).await else { return "\n".into() };
        self.progress.unread_bytes.fetch_sub(line.len(), Relaxed);
        line
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.lines.close();
        self.journal.state.lock().followers.retain(|follower| !follower.lines.is_closed());
        self.journal.apply_levels();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn follow_at_debug(journal: &'static Journal) -> impl Stream<Item = Bytes> + Unpin {
        let order =
            LogsOrder { controller: "a".into(), follow: true, level: Some("debug".into()), ..LogsOrder::default() };
        Box::pin(journal.read(order, &Catalog::default()).unwrap())
    }

    #[test]
    fn a_follower_raises_the_level_of_its_controller_alone_and_only_while_it_lasts() {
        let journal: &Journal = Box::leak(Box::default());
        let asked = [("a", Level::DEBUG), ("a", Level::TRACE), ("b", Level::DEBUG)];
        let raised = || asked.map(|(controller, level)| journal.is_followed(Some(controller), level));
        let lines = follow_at_debug(journal);
        assert_eq!(raised(), [true, false, false]);
        drop(lines);
        assert_eq!(raised(), [false; 3]);
    }

    #[test]
    fn a_client_that_comes_back_gets_just_the_lines_after_its_cursor() {
        let journal: &Journal = Box::leak(Box::default());
        let read = |after, tail| {
            let order = LogsOrder { controller: "a".into(), after, tail, ..LogsOrder::default() };
            let lines: Vec<_> = journal.read(order, &Catalog::default()).unwrap().collect().now_or_never().unwrap();
            String::from_utf8(lines.concat()).unwrap()
        };
        journal.write(LineFields::sample("a"), "old", true);
        let cursor = read(0, Some(0)).trim().parse().unwrap();
        journal.write(LineFields::sample("a"), "new", true);
        assert_eq!(["old", "new"].map(|text| read(cursor, None).contains(text)), [false, true]);
    }

    #[tokio::test]
    async fn a_follower_that_falls_behind_is_told_how_many_lines_it_missed() {
        let journal: &Journal = Box::leak(Box::default());
        let mut lines = follow_at_debug(journal);
        (0..7).for_each(|_| journal.write(LineFields::sample("a"), &"x".repeat(MAX_UNREAD_BYTES / 4), false));
        let read = Vec::from_iter(std::iter::from_fn(|| lines.next().now_or_never().flatten()));
        assert!(String::from_utf8_lossy(&read[5]).contains("3 line(s) were skipped"));
        assert_eq!((read.len(), journal.has_lines_of("a")), (6, false));
    }
}
