//! Adds up the time that the host makes a call wait.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// The total of the finished laps, and when the running one began.
#[derive(Default)]
pub struct Stopwatch(Mutex<(Duration, Option<Instant>)>);

impl Stopwatch {
    pub fn start(&self) {
        self.0.lock().1 = Some(Instant::now());
    }

    /// Gives the length of this lap.
    pub fn stop(&self) -> Duration {
        let (total, since) = &mut *self.0.lock();
        let lap = since.take().map_or(Duration::ZERO, |since| since.elapsed());
        *total += lap;
        lap
    }

    pub fn read(&self) -> Duration {
        let (earlier, since) = *self.0.lock();
        earlier + since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}
