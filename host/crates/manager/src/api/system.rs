//! A guest's log, clocks and random bytes.

use std::{
    sync::LazyLock,
    time::{Duration, Instant, SystemTime},
};

use pintle_runtime::api::Level;
use tracing::Level as LogLevel;

use crate::plugin::Plugin;

pub(super) fn log(plugin: &Plugin, level: Level, message: &str, fields: &[(String, String)]) {
    // One field for all, so that a guest cannot forge `controller` or `level`.
    let joined = || fields.iter().map(|(name, value)| format!("{name}={value:?}")).collect::<Vec<_>>().join(" ");
    let is_verbose = matches!(level, Level::Trace | Level::Debug);
    let limit = if is_verbose { &plugin.log_limits.verbose } else { &plugin.log_limits.guest };
    macro_rules! log_at {
        ($level:expr) => {
            if tracing::enabled!(target: "pintle::guest", $level) && limit.admit() {
                tracing::event!(target: "pintle::guest", $level, fields = (!fields.is_empty()).then(joined), "{message}");
            }
        };
    }
    match level {
        Level::Trace => log_at!(LogLevel::TRACE),
        Level::Debug => log_at!(LogLevel::DEBUG),
        Level::Info => log_at!(LogLevel::INFO),
        Level::Warn => log_at!(LogLevel::WARN),
        Level::Error => log_at!(LogLevel::ERROR),
    }
}

pub(super) fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub(super) fn monotonic_clock() -> Duration {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed()
}

pub(super) fn fill_random(bytes: &mut [u8]) {
    getrandom::fill(bytes).expect("the operating system has random bytes");
}
