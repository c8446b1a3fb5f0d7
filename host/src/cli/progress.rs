//! Tells, on standard error, what a command is waiting for.

use std::{
    convert::Infallible,
    env,
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use tokio::time::sleep;

use crate::printable;
use crate::stderr::write;

/// A step that takes less is not worth a word.
const PATIENCE: Duration = Duration::from_millis(300);
const FRAME: Duration = Duration::from_millis(100);

/// Runs `step`. If it is slow, a terminal shows `what` with the seconds counting up until it ends,
/// and anything else gets one plain line. Keep `what` short, since a line that wraps is not erased.
pub async fn during<T>(what: &str, step: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        outcome = step => outcome,
        never = show(what) => match never {},
    }
}

async fn show(what: &str) -> Infallible {
    let (what, started) = (printable::line(what), Instant::now());
    sleep(PATIENCE).await;
    if !io::stderr().is_terminal() || env::var_os("TERM").is_some_and(|term| term == "dumb") {
        write(&format!("{what}...\n"));
        return std::future::pending().await;
    }
    let _line = ErasedOnDrop;
    loop {
        write(&format!("\r{what}... {:.1}s", started.elapsed().as_secs_f32()));
        sleep(FRAME).await;
    }
}

struct ErasedOnDrop;

impl Drop for ErasedOnDrop {
    fn drop(&mut self) {
        write("\r\x1b[K");
    }
}
