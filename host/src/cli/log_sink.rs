//! Takes log lines to standard error, and never makes their author wait for whoever reads them.
//!
//! tracing-appender does much the same, but bounds its queue in lines, not bytes, and prints when it cannot flush.

use std::{
    io::{self, Write},
    mem,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use rustix::fs::{FileType, fstat};

const MAX_QUEUED_BYTES: usize = 4 << 20;
/// How long the last lines may keep the process from ending.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

pub static DROPPED: AtomicU64 = AtomicU64::new(0);

static QUEUE: Mutex<Queue> = Mutex::new(Queue { text: String::new(), is_writing: false });
static CHANGED: Condvar = Condvar::new();

struct Queue {
    text: String,
    is_writing: bool,
}

/// `line` has its line break.
pub fn write(line: &str) {
    // A file has no reader to wait for, and written at once it misses nothing if the host is killed.
    static IS_QUEUED: LazyLock<bool> = LazyLock::new(|| {
        let is_file = fstat(io::stderr()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_file());
        !is_file && thread::Builder::new().name("log".into()).spawn(drain).is_ok()
    });
    if !*IS_QUEUED {
        return put(line);
    }
    let mut queue = QUEUE.lock();
    if queue.text.len() + line.len() > MAX_QUEUED_BYTES {
        DROPPED.fetch_add(1, Ordering::Relaxed);
        return;
    }
    queue.text += line;
    CHANGED.notify_all();
}

pub fn flush() {
    CHANGED.wait_while_for(&mut QUEUE.lock(), |queue| queue.is_writing || !queue.text.is_empty(), FLUSH_TIMEOUT);
}

fn drain() {
    let _sentinel = pintle_supervisor::Sentinel("writes the log");
    let mut reported = 0;
    loop {
        let text = {
            let mut queue = QUEUE.lock();
            queue.is_writing = false;
            CHANGED.notify_all();
            CHANGED.wait_while(&mut queue, |queue| queue.text.is_empty());
            queue.is_writing = true;
            mem::take(&mut queue.text)
        };
        let dropped = DROPPED.load(Ordering::Relaxed);
        if io::stderr().write_all(text.as_bytes()).is_err() {
            DROPPED.fetch_add(text.lines().count() as u64, Ordering::Relaxed);
        } else if dropped > reported {
            tracing::warn!(
                lines = dropped - mem::replace(&mut reported, dropped),
                "the log's reader fell behind, so lines were dropped"
            );
        }
    }
}

/// One write, so that lines never mix.
fn put(line: &str) {
    if io::stderr().write_all(line.as_bytes()).is_err() {
        DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}
