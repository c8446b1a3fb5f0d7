//! Waiting for assertions to come true.

use std::{
    cell::Cell,
    fs::File,
    io::Write,
    panic::{self, AssertUnwindSafe},
    sync::Once,
    thread,
    time::{Duration, Instant},
};

use super::scratch_dir;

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
    install_panic_hook();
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

/// For a step that acts and then waits for the effect. Within another wait it would give up at once, and each
/// repetition would act anew and never see its effect.
pub fn patiently<T>(step: impl FnOnce() -> T) -> T {
    let was_retrying = RETRYING.replace(false);
    let result = step();
    RETRYING.set(was_retrying);
    result
}

/// Silences the panics that are retried, and notes the others for `make test` to print last, below the hosts' logs.
fn install_panic_hook() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !RETRYING.get() {
                report(panic);
                let file = File::options().append(true).create(true).open(scratch_dir().join("e2e-failures"));
                drop(file.and_then(|mut file| writeln!(file, "{}: {panic}", thread::current().name().unwrap_or("?"))));
            }
        }));
    });
}
