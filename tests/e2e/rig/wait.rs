//! Waiting for assertions to come true.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::Once,
    thread,
    time::{Duration, Instant},
};

/// Only a failing test waits this long, so it can suit the slowest machine.
const DEADLINE: Duration = Duration::from_secs(60);

thread_local! {
    static RETRYING: Cell<bool> = const { Cell::new(false) };
}

/// Repeats `check` until it does not panic, and returns its result. After the deadline its panic
/// fails the test, so an ordinary `assert_eq!` shows what was last seen.
pub fn eventually<T>(check: impl FnMut() -> T) -> T {
    eventually_within(DEADLINE, check)
}

pub fn eventually_within<T>(limit: Duration, mut check: impl FnMut() -> T) -> T {
    // Within another wait, it is the outer one that repeats.
    if RETRYING.get() {
        return check();
    }
    silence_retried_panics();
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(10);
    while Instant::now() < deadline {
        RETRYING.set(true);
        let outcome = panic::catch_unwind(AssertUnwindSafe(&mut check));
        RETRYING.set(false);
        if let Ok(value) = outcome {
            return value;
        }
        thread::sleep(pause);
        pause = (pause * 3 / 2).min(Duration::from_millis(250));
    }
    eprintln!("Waited {limit:?} in vain. The last try follows.");
    check()
}

fn silence_retried_panics() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !RETRYING.get() {
                report(panic);
            }
        }));
    });
}
