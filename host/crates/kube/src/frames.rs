//! Cuts the body of a watch into its frames: one JSON document a line.

use bytes::{Bytes, BytesMut};
use pintle_core::{ApiError, Cursor, Outline, pointer};

use crate::transport::{garbled, refusal};

/// Far above etcd's limit for an object, so only a broken peer gets here.
const MAX_FRAME_BYTES: usize = 64 << 20;

pub(crate) struct Frame<'a> {
    pub change: EventType,
    pub object: Outline<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
}

impl<'a> Frame<'a> {
    /// A frame that reports an error gives that.
    pub fn parse(line: &'a [u8]) -> Result<Self, ApiError> {
        let not_an_event = |read| garbled(format_args!("not a watch event, after byte {read}"));
        let line = str::from_utf8(line).map_err(|error| not_an_event(error.valid_up_to()))?;
        let (change, object) = Cursor::whole(line, Self::read).map_err(not_an_event)?;
        let change = match change {
            r#""ADDED""# => EventType::Added,
            r#""MODIFIED""# => EventType::Modified,
            r#""DELETED""# => EventType::Deleted,
            r#""BOOKMARK""# => EventType::Bookmark,
            r#""ERROR""# => return Err(refusal(500, pointer(line, "/object").unwrap_or_default().as_bytes())),
            _ => return Err(garbled("a watch event is of no known type")),
        };
        Ok(Self { change, object })
    }

    fn read(cursor: &mut Cursor<'a>) -> Option<(&'a str, Outline<'a>)> {
        let (mut change, mut object) = (None, None);
        cursor.members(|name, cursor| match &*name {
            "type" => cursor.value().map(|json| change = Some(json)),
            "object" => Outline::read(cursor).map(|outline| object = Some(outline)),
            _ => cursor.value().map(drop),
        })?;
        change.zip(object)
    }
}

#[derive(Default)]
pub(crate) struct Lines {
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
    fn a_frame_is_a_change_or_the_servers_error_or_garbled() {
        let parse = |line: &[u8]| {
            let frame = Frame::parse(line).map_err(|error| error.to_string())?;
            Ok::<_, String>((frame.change, frame.object.metadata_text("name")))
        };
        let deleted = br#"{"object": {"metadata": {"name": "a"}}, "more": [], "type": "DELETED"}"#;
        assert_eq!(parse(deleted), Ok((EventType::Deleted, Some("a".into()))));
        let refusals: [(&[u8], _); 5] = [
            (br#"{"type":"ERROR","object":{"code":410,"reason":"Expired","message":"too old"}}"#, "Expired: too old"),
            (br#"{"type":"RENAMED","object":{}}"#, "a watch event is of no known type"),
            (br#"{"type":"ADDED"}"#, "not a watch event, after byte 16"),
            (br#"{"type":"ADDED","object":{}}}"#, "not a watch event, after byte 28"),
            (b"{\"type\":\"\xff\"}", "not a watch event, after byte 9"),
        ];
        for (line, cause) in refusals {
            assert!(parse(line).unwrap_err().ends_with(cause), "{:?}", parse(line));
        }
    }

    #[test]
    fn a_line_without_end_is_refused() {
        let mut lines = Lines::default();
        lines.feed(vec![b'x'; MAX_FRAME_BYTES + 1].into());
        assert!(lines.next().is_err());
    }
}
