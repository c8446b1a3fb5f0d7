//! What one guest may take of the host.

use pintle_core::{ApiError, Key, reason};
use prometheus_client::metrics::counter::Counter;

/// Given out in one call. A list takes one for each object.
pub const MAX_HANDLES: usize = 500_000;
/// Streams and the like, open at once.
pub const MAX_WASI_HANDLES: usize = 1024;
/// Requests through `wasi:http` that are under way, or whose response is still unread.
pub const MAX_WASI_EXCHANGES: usize = 8;
/// From one `map`, or enqueued by one reconcile.
pub const MAX_KEYS: usize = 50_000;
pub const MAX_RANDOM_BYTES: u32 = 1 << 20;
/// Copied out of the guest in one call to the host. The API server takes 3 MiB.
pub const MAX_TRANSFER_BYTES: usize = 16 << 20;
/// Of a log line or an error's message. The rest is cut off.
pub const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_LOG_FIELDS: usize = 32;

/// The kinds of limit that are counted.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    Memory,
    Handles,
    Keys,
    Subscriptions,
}

/// How often a controller's guests have run into each limit. Clones count together.
#[derive(Clone, Default)]
pub struct Breaches([Counter; 4]);

impl Breaches {
    pub fn count(&self, limit: Limit) {
        self.0[limit as usize].inc();
    }

    /// Counts a breach that the guest outlives, and gives the error to tell it with.
    pub fn refuse(&self, limit: Limit, message: impl std::fmt::Display) -> ApiError {
        self.count(limit);
        ApiError::new(reason::LIMIT_EXCEEDED, message)
    }

    pub fn by_name(&self) -> impl Iterator<Item = (&'static str, Counter)> + use<> {
        ["memory", "handles", "keys", "subscriptions"].into_iter().zip(self.0.clone())
    }
}

/// A breach that ends the call.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub(crate) struct Breach(pub Limit, pub String);

pub fn check_key_bytes(bytes: usize) -> Result<(), ApiError> {
    match bytes {
        ..=Key::MAX_BYTES => Ok(()),
        _ => Err(ApiError::new(reason::LIMIT_EXCEEDED, format_args!("a key is longer than {} bytes", Key::MAX_BYTES))),
    }
}

pub fn clip(text: String) -> String {
    clip_to(MAX_TEXT_BYTES, text)
}

/// A log line's fields share one allowance of text.
pub fn clip_fields(fields: Vec<(String, String)>) -> Vec<(String, String)> {
    let mut room = MAX_TEXT_BYTES;
    let mut fit = |text| {
        let text = clip_to(room, text);
        room = room.saturating_sub(text.len());
        text
    };
    fields.into_iter().take(MAX_LOG_FIELDS).map(|(name, value)| (fit(name), fit(value))).collect()
}

fn clip_to(bytes: usize, mut text: String) -> String {
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push('…');
        text.shrink_to_fit();
    }
    text
}
