//! Logs each of an API server's warnings once, such as that of a deprecated API or an unknown field.

use std::{collections::HashSet, sync::LazyLock};

use http::{HeaderMap, header};
use parking_lot::Mutex;
use pintle_core::Digest;

/// A warning may name its object, so there can be any number. Beyond these, they are all forgotten.
const REMEMBERED: usize = 4096;

static LOGGED: LazyLock<Mutex<HashSet<Digest>>> = LazyLock::new(Mutex::default);

pub(crate) fn log(headers: &HeaderMap) {
    for value in headers.get_all(header::WARNING) {
        let mut logged = LOGGED.lock();
        if logged.len() == REMEMBERED {
            logged.clear();
        }
        if logged.insert(Digest::of(value.as_bytes())) {
            drop(logged);
            tracing::warn!("the API server warns: {}", text(&String::from_utf8_lossy(value.as_bytes())));
        }
    }
}

/// From `299 - "TEXT"`. The server escapes only quotes and backslashes, as JSON does.
fn text(warning: &str) -> String {
    let quoted = warning.splitn(3, ' ').last().unwrap_or_default();
    serde_json::from_str(quoted).unwrap_or_else(|_| warning.into())
}
