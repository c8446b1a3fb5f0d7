//! The plugin's surroundings: secrets, log, clock, random bytes and metrics.
//!
//! Use these and not the standard library's, which have nothing behind them on
//! `wasm32-unknown-unknown`, and which neither a test nor a replay can control.

use k8s_openapi::jiff::Timestamp;

pub use crate::backend::Level;
use crate::backend::backend;
use crate::model::{Error, Result};

/// The manifest's `metadata.name`.
pub fn controller_name() -> String {
    backend().controller_name()
}

/// The value that the manifest's `secrets` has under this name. It needs no grant, and the key runs
/// again when the value changes. A missing Secret is the error `NotFound`, and its coming is a change.
pub fn secret(name: &str) -> Result<Vec<u8>> {
    backend().secret(name)
}

/// As [`secret`], less the line break that ends a value made from a file.
pub fn secret_text(name: &str) -> Result<String> {
    let malformed = |_| Error::new("Malformed", format!("the secret {name:?} is not UTF-8"));
    Ok(String::from_utf8(secret(name)?).map_err(malformed)?.trim_end_matches(['\r', '\n']).into())
}

/// Writes to the host's log, which adds the controller and the key.
pub fn log(level: Level, message: &str, fields: &[(&str, &str)]) {
    backend().log(level, message, fields);
}

pub fn debug(message: &str) {
    log(Level::Debug, message, &[]);
}

pub fn info(message: &str) {
    log(Level::Info, message, &[]);
}

pub fn warn(message: &str) {
    log(Level::Warn, message, &[]);
}

pub fn now() -> Timestamp {
    Timestamp::from_nanosecond(backend().now().into()).expect("64 bits of nanoseconds are in range")
}

/// Bytes fit for keys and passwords: at most 1 MiB.
pub fn random_bytes(count: u32) -> Vec<u8> {
    backend().random_bytes(count)
}

/// Adds to the counter `pintle_plugin_NAME_total`.
pub fn add_to_counter(name: &str, labels: &[(&str, &str)], amount: f64) -> Result<()> {
    backend().add_to_counter(name, labels, amount)
}

/// Sets the gauge `pintle_plugin_NAME`.
pub fn set_gauge(name: &str, labels: &[(&str, &str)], value: f64) -> Result<()> {
    backend().set_gauge(name, labels, value)
}
