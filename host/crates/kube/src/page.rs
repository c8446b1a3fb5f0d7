//! Reads one page of a list as it arrives, so that the host works while the server still encodes,
//! and never holds the whole answer.

use pintle_core::{ApiError, Cursor, Outline};
use serde::Deserialize;

use crate::transport::garbled;

/// How much to gather before reading on. The item that is cut off at the end is read twice.
const BATCH_BYTES: usize = 128 << 10;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    /// Empty on the last page.
    #[serde(rename = "continue")]
    next: String,
}

/// What comes next in the document.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    Member { first: bool },
    Item { first: bool },
    End,
}

pub(crate) struct PageReader {
    unread: Vec<u8>,
    /// How long `unread` must be for another try.
    enough: usize,
    bytes_read: usize,
    items_read: usize,
    place: Place,
    metadata: Option<PageMetadata>,
}

impl PageReader {
    pub fn new() -> Self {
        Self {
            unread: Vec::new(),
            enough: BATCH_BYTES,
            bytes_read: 0,
            items_read: 0,
            place: Place::Start,
            metadata: None,
        }
    }

    pub fn bytes_read(&self) -> usize {
        self.bytes_read
    }

    pub fn items_read(&self) -> usize {
        self.items_read
    }

    /// None on the last page, and until it has been read.
    pub fn continue_token(&self) -> Option<&str> {
        Some(self.metadata.as_ref()?.next.as_str()).filter(|token| !token.is_empty())
    }

    pub fn feed(&mut self, chunk: &[u8], each: &mut impl FnMut(Outline<'_>)) {
        self.unread.extend_from_slice(chunk);
        if self.unread.len() >= self.enough {
            self.read_on(each);
            // Doubling keeps a huge item from being read over and over.
            self.enough = BATCH_BYTES.max(2 * self.unread.len());
        }
    }

    /// Gives the resource version. Only here is a page that is wrong told from one that is not yet whole.
    pub fn finish(&mut self, each: &mut impl FnMut(Outline<'_>)) -> Result<String, ApiError> {
        self.read_on(each);
        match &self.metadata {
            Some(metadata) if self.place == Place::End && self.unread.trim_ascii().is_empty() => {
                Ok(metadata.resource_version.clone())
            }
            _ => Err(garbled(format_args!("not a list, after byte {}", self.bytes_read))),
        }
    }

    fn read_on(&mut self, each: &mut impl FnMut(Outline<'_>)) {
        let mut unread = std::mem::take(&mut self.unread);
        // A chunk may end within a character.
        let text = str::from_utf8(&unread).or_else(|error| str::from_utf8(&unread[..error.valid_up_to()]));
        let (mut cursor, mut read) = (Cursor::new(text.unwrap_or_default()), 0);
        while let Some(place) = self.step(&mut cursor, each) {
            (self.place, read) = (place, cursor.bytes_read());
        }
        unread.drain(..read);
        (self.unread, self.bytes_read) = (unread, self.bytes_read + read);
    }

    /// Reads one item, member or bracket, if all of it is there. A value is known to be whole only once
    /// something follows it, since a number may have more digits to come.
    fn step(&mut self, json: &mut Cursor<'_>, each: &mut impl FnMut(Outline<'_>)) -> Option<Place> {
        match self.place {
            Place::Start => json.take(b'{').map(|()| Place::Member { first: true }),
            Place::Member { .. } if json.take(b'}').is_some() => Some(Place::End),
            Place::Item { .. } if json.take(b']').is_some() => Some(Place::Member { first: false }),
            Place::Member { first: false } | Place::Item { first: false } if json.take(b',').is_none() => None,
            Place::Member { .. } => {
                match &*json.name()? {
                    "items" if json.take(b'[').is_some() => return Some(Place::Item { first: true }),
                    "items" => json.value().filter(|items| *items == "null").map(drop)?,
                    "metadata" => self.metadata = Some(serde_json::from_str(json.value()?).ok()?),
                    _ => json.value().map(drop)?,
                }
                json.peek().map(|_| Place::Member { first: false })
            }
            Place::Item { .. } => {
                each(Outline::read(json).filter(|_| json.peek().is_some())?);
                self.items_read += 1;
                Some(Place::Item { first: false })
            }
            Place::End => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_core::samples;
    use serde::de::IgnoredAny;
    use serde_json::Value;

    use super::*;

    /// The items' names and the continue token, read in pieces of any size.
    fn read(random: &mut fastrand::Rng, mut json: &[u8]) -> Result<(Vec<Option<String>>, String), ApiError> {
        let (mut reader, mut names) = (PageReader::new(), Vec::new());
        let mut each = |item: Outline<'_>| names.push(item.metadata_text("name"));
        while let Some(piece) = json.split_off(..random.usize(1..=json.len().clamp(1, 20))) {
            reader.enough = 0;
            reader.feed(piece, &mut each);
        }
        reader.finish(&mut each)?;
        Ok((names, reader.continue_token().unwrap_or_default().into()))
    }

    #[test]
    fn a_page_has_the_items_that_serde_json_finds_and_a_part_of_one_is_refused() {
        for seed in 0..1000 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let (mut items, mut names) = (Vec::new(), Vec::new());
            for number in 0..random.usize(..5) {
                let (anything, name) = (samples::json(random, 3), random.bool().then(|| format!("é{number}")));
                items.push(match &name {
                    Some(name) => format!(r#"{{"spec":{anything},"metadata":{{"name":"{name}"}}}}"#),
                    None if random.bool() => format!(r#"{{"metadata":{anything}}}"#),
                    None => anything,
                });
                names.push(name);
            }
            let mut members = [
                format!(r#""items": [{}]"#, items.join(" , ")),
                format!(r#""metadata": {{"continue": "\u0061{seed}"}}"#),
                format!(r#""other": {}"#, samples::json(random, 2)),
            ];
            random.shuffle(&mut members);
            let json = format!("{{{}}}", members.join(","));

            assert_eq!(read(random, json.as_bytes()), Ok((names, format!("a{seed}"))), "{json}");
            let part = &json.as_bytes()[..random.usize(..json.len())];
            assert!(read(random, part).is_err(), "{json}");

            let damaged = samples::damaged(random, &json);
            if let Ok((names, _)) = read(random, damaged.as_bytes()) {
                assert!(serde_json::from_str::<IgnoredAny>(&damaged).is_ok(), "{damaged}");
                if let Ok(whole) = serde_json::from_str::<Value>(&damaged) {
                    assert_eq!(names.len(), whole["items"].as_array().map_or(0, Vec::len), "{damaged}");
                }
            }
        }
    }

    #[test]
    fn items_are_handed_over_before_the_page_has_ended() {
        let (mut reader, mut count) = (PageReader::new(), 0);
        reader.feed(br#"{"items":["#, &mut |_| count += 1);
        for _ in 0..1000 {
            reader.feed(format!(r#"{{"data":"{}"}},"#, "x".repeat(1000)).as_bytes(), &mut |_| count += 1);
            assert!(reader.unread.len() < BATCH_BYTES);
        }
        assert!(count > 850, "{count}");
    }
}
