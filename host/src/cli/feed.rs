//! The log as `pintle dev` shows it: what the controllers see and do, in short lines.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

use parking_lot::Mutex;
use pintle_manager::activity::TARGET as ACTIVITY;
use tracing::{Level, Metadata};

use super::logging::{self, LogFields};
use crate::printable;

const GUEST: &str = "pintle::guest";
/// Lines up with the text after the time.
const MARGIN: &str = "           ";

static HOST_IS_MUTED: AtomicBool = AtomicBool::new(false);

pub fn install() {
    let feed = Feed { started: Instant::now(), last_backtrace: Mutex::default() };
    logging::install(is_shown, move |fields, source| {
        let is_muted = HOST_IS_MUTED.load(Ordering::Relaxed) && !source.target().starts_with("pintle::cli");
        if is_muted { None } else { feed.line(fields, source) }
    });
}

/// From now on only the command's own lines show.
pub fn mute_host() {
    HOST_IS_MUTED.store(true, Ordering::Relaxed);
}

fn is_shown(source: &Metadata<'_>) -> bool {
    let least_severe = match source.target() {
        ACTIVITY | GUEST => Level::DEBUG,
        routine if routine.starts_with("pintle_manager::debug::admin") => Level::WARN,
        _ => Level::INFO,
    };
    *source.level() <= least_severe
}

struct Feed {
    started: Instant,
    last_backtrace: Mutex<String>,
}

impl Feed {
    fn line(&self, mut fields: LogFields, source: &Metadata<'_>) -> Option<String> {
        let [message, controller, kind, namespace, name, backtrace, guest_fields, _] =
            ["message", "controller", "kind", "namespace", "name", "backtrace", "fields", "reconcileID"]
                .map(|name| fields.take(name));
        // A key that keeps failing is retried ten times in its first seconds, and each result has a line already.
        let has_new_backtrace = !backtrace.is_empty()
            && std::mem::replace(&mut *self.last_backtrace.lock(), backtrace.clone()) != backtrace;
        if source.target() != GUEST && message.starts_with("reconcile failed") && !has_new_backtrace {
            return None;
        }

        let mut line = format!("{:8.1}s  ", self.started.elapsed().as_secs_f32());
        if !controller.is_empty() {
            line += &format!("[{controller}] ");
        }
        match (*source.level(), source.target()) {
            // These lines name their object themselves.
            (_, ACTIVITY) => return Some(line + &printable::indented(&message, MARGIN)),
            (_, GUEST) => line += "log: ",
            (Level::ERROR, _) => line += "error: ",
            (Level::WARN, _) => line += "warning: ",
            _ => {}
        }
        if !name.is_empty() {
            let slash = if namespace.is_empty() { "" } else { "/" };
            line += format!("{kind} {namespace}{slash}{name}: ").trim_start();
        }
        let space = if guest_fields.is_empty() { "" } else { " " };
        line += &format!("{message}{space}{guest_fields}{}", fields.to_pairs());
        if has_new_backtrace {
            line.extend(functions(&backtrace).map(|function| format!("\n  in {function}")));
        }
        Some(printable::indented(&line, MARGIN))
    }
}

/// The names in wasmtime's backtrace, from where the guest went wrong and not from where it gave up.
fn functions(backtrace: &str) -> impl Iterator<Item = String> {
    let names: Vec<_> = backtrace.lines().filter_map(|frame| Some(without_hashes(frame.split_once('!')?.1))).collect();
    let panicking = names.iter().rposition(|name| name.starts_with("core::panicking::"));
    names.into_iter().skip(panicking.map_or(0, |last| last + 1))
}

/// Rust tells crates apart as in `core[c5ed12ab]::fmt`, and functions as in `fmt::h0123456789abcdef`.
fn without_hashes(name: &str) -> String {
    let is_hash = |text: &str| text.len() >= 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let name = name.rsplit_once("::h").filter(|(_, end)| is_hash(end)).map_or(name, |(name, _)| name);
    let mut parts = name.split('[');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |name, part| match part.split_once(']') {
        Some((inside, rest)) if is_hash(inside) => name + rest,
        _ => name + "[" + part,
    })
}

#[cfg(test)]
mod tests {
    use super::functions;

    #[test]
    fn a_backtrace_starts_at_the_panic_and_has_no_hashes() {
        let backtrace = "error while executing at wasm backtrace:
            0:  0x1 - a.wasm!std[a1b2c3d4e5]::panicking::rust_panic
            1:  0x2 - a.wasm!core[a1b2c3d4e5]::panicking::panic_fmt
            2:  0x3 - a.wasm!a[0f0f0f0f0f]::parse::<[u8], a[0f0f0f0f0f]::Config>
            3:  0x4 - a.wasm!a::helper::h0123456789abcdef
            4:  0x5 - a.wasm!a::head";
        assert_eq!(Vec::from_iter(functions(backtrace)), ["a::parse::<[u8], a::Config>", "a::helper", "a::head"]);
    }
}
