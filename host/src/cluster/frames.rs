//! Cuts the body of a watch into its frames: one JSON document a line.

use bytes::{Bytes, BytesMut};
use serde::Deserialize;

use super::client::garbled;
use crate::model::ApiError;

/// Far above etcd's limit for an object, so only a broken peer gets here.
const MAX_FRAME_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
pub(super) struct Frame<T> {
    #[serde(rename = "type")]
    pub change: Change,
    pub object: T,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Change {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl<'a, T: Deserialize<'a>> Frame<T> {
    pub fn parse(line: &'a [u8]) -> Result<Self, ApiError> {
        serde_json::from_slice(line)
            .map_err(|error| garbled(format_args!("not a watch event, at column {}", error.column())))
    }
}

#[derive(Default)]
pub(super) struct Lines {
    /// The start of a line whose end has not come yet.
    partial: BytesMut,
    chunk: Bytes,
}

impl Lines {
    /// Call it only after [`Self::next`] gave none.
    pub fn feed(&mut self, chunk: Bytes) {
        self.chunk = chunk;
    }

    pub fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        while let Some(end) = memchr::memchr(b'\n', &self.chunk) {
            let mut line = self.chunk.split_to(end + 1);
            if !self.partial.is_empty() {
                self.partial.extend_from_slice(&line);
                line = std::mem::take(&mut self.partial).freeze();
            }
            if !line.trim_ascii().is_empty() {
                return Ok(Some(line));
            }
        }
        self.partial.extend_from_slice(&std::mem::take(&mut self.chunk));
        if self.partial.len() > MAX_FRAME_BYTES {
            return Err(garbled(format_args!("a watch event is longer than {MAX_FRAME_BYTES} bytes")));
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_come_out_whole_however_the_stream_is_cut() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let sent: Vec<String> =
                (0..random.usize(..8)).map(|n| format!("{n}{}\n", "é".repeat(random.usize(..40)))).collect();
            let mut stream = Bytes::from(sent.join(["", "\n"][random.usize(..2)]) + "cut short");
            let (mut lines, mut received) = (Lines::default(), Vec::new());
            while !stream.is_empty() {
                lines.feed(stream.split_to(random.usize(..=stream.len().min(50))));
                received.extend(std::iter::from_fn(|| lines.next().unwrap()));
            }
            assert_eq!(received, sent, "seed {seed}");
        }
    }

    #[test]
    fn a_line_without_end_is_refused() {
        let mut lines = Lines::default();
        lines.feed(vec![b'x'; MAX_FRAME_BYTES + 1].into());
        assert!(lines.next().is_err());
    }
}
