//! Steps over JSON, and checks it on the way.
//!
//! The host reads little of an object, so stepping over the rest is the largest part of its work. This
//! does it in a third of serde_json's time, and accepts just what that would step over. Depth is no limit.

use std::borrow::Cow;

/// A place in a document. A method that gives `None` has met what is wrong, or the end of the text.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { json, at: 0 }
    }

    /// Has `read` go through all of a document. The error is how many bytes in it stopped.
    pub fn whole<T>(json: &'a str, read: impl FnOnce(&mut Self) -> Option<T>) -> Result<T, usize> {
        let mut cursor = Self::new(json);
        read(&mut cursor).filter(|_| cursor.peek().is_none()).ok_or(cursor.at)
    }

    pub fn bytes_read(&self) -> usize {
        self.at
    }

    /// The next byte that is not white space.
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.rest().first()? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Stays before any other byte than this.
    pub fn take(&mut self, punctuation: u8) -> Option<()> {
        (self.peek()? == punctuation).then(|| self.at += 1)
    }

    /// Reads an object. `each` gets a member's name, and must read its value.
    pub fn members(&mut self, mut each: impl FnMut(Cow<'a, str>, &mut Self) -> Option<()>) -> Option<()> {
        self.sequence(*b"{}", |cursor| each(cursor.name()?, cursor))
    }

    /// Reads an array. `each` must read one item.
    pub fn items(&mut self, each: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.sequence(*b"[]", each)
    }

    fn sequence(&mut self, [open, close]: [u8; 2], mut each: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.take(open)?;
        if self.peek()? != close {
            each(self)?;
            while self.take(b',').is_some() {
                each(self)?;
            }
        }
        self.take(close)
    }

    /// Reads a member's name, and the colon after it.
    pub fn name(&mut self) -> Option<Cow<'a, str>> {
        let quoted = self.text_of(Self::skip_string)?;
        self.take(b':')?;
        match quoted.contains('\\') {
            true => serde_json::from_str(quoted).ok().map(Cow::Owned),
            false => Some(Cow::Borrowed(&quoted[1..quoted.len() - 1])),
        }
    }

    /// Steps over any value, and gives its JSON.
    pub fn value(&mut self) -> Option<&'a str> {
        self.text_of(Self::skip_value)
    }

    fn text_of(&mut self, skip: impl FnOnce(&mut Self) -> Option<()>) -> Option<&'a str> {
        self.peek()?;
        let start = self.at;
        skip(self).map(|()| &self.json[start..self.at])
    }

    fn skip_value(&mut self) -> Option<()> {
        // The bracket that closes each container we are in, the innermost last.
        let mut awaited = Vec::new();
        loop {
            match self.peek()? {
                b'"' => self.skip_string()?,
                open @ (b'{' | b'[') => {
                    let close = if open == b'{' { b'}' } else { b']' };
                    self.at += 1;
                    if self.take(close).is_none() {
                        awaited.push(close);
                        self.skip_to_value(close)?;
                        continue;
                    }
                }
                _ => self.skip_word_or_number()?,
            }
            loop {
                let Some(&close) = awaited.last() else { return Some(()) };
                if self.take(b',').is_some() {
                    break self.skip_to_value(close)?;
                }
                self.take(close)?;
                awaited.pop();
            }
        }
    }

    /// In an object, a name comes first.
    #[inline(always)]
    fn skip_to_value(&mut self, close: u8) -> Option<()> {
        if close == b'}' {
            self.skip_string()?;
            self.take(b':')?;
        }
        Some(())
    }

    #[inline(always)]
    fn skip_string(&mut self) -> Option<()> {
        self.take(b'"')?;
        loop {
            self.at += plain_length(self.rest());
            self.at += match self.rest() {
                [b'"', ..] => return self.take(b'"'),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', code @ ..] if code.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return None,
            };
        }
    }

    fn skip_word_or_number(&mut self) -> Option<()> {
        if let Some(word) = ["null", "true", "false"].into_iter().find(|word| self.rest().starts_with(word.as_bytes()))
        {
            self.at += word.len();
            return Some(());
        }
        self.skip_one_of(b"-");
        if !self.skip_one_of(b"0") {
            self.skip_digits()?;
        }
        if self.skip_one_of(b".") {
            self.skip_digits()?;
        }
        if self.skip_one_of(b"eE") {
            self.skip_one_of(b"+-");
            self.skip_digits()?;
        }
        Some(())
    }

    fn skip_one_of<const N: usize>(&mut self, bytes: &[u8; N]) -> bool {
        let is_next = bytes.iter().any(|byte| self.rest().first() == Some(byte));
        self.at += usize::from(is_next);
        is_next
    }

    fn skip_digits(&mut self) -> Option<()> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| self.at += count)
    }

    fn rest(&self) -> &'a [u8] {
        self.json.as_bytes().get(self.at..).unwrap_or_default()
    }
}

/// How many bytes come before the first quote, backslash or control character. It tests eight at a time.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    let eight = |byte| u64::from_le_bytes([byte; 8]);
    // A byte below the limit borrows, which sets its top bit. That may mark later bytes too, but no earlier one.
    let below = |word: u64, limit| word.wrapping_sub(eight(limit)) & !word & eight(0x80);
    let (words, tail) = bytes.as_chunks();
    for (number, word) in words.iter().copied().map(u64::from_le_bytes).enumerate() {
        let marks = below(word, b' ') | below(word ^ eight(b'"'), 1) | below(word ^ eight(b'\\'), 1);
        if marks != 0 {
            return 8 * number + marks.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + tail.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')).count()
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;
    use crate::samples;

    /// Also tells whether it is JSON.
    fn assert_agrees_with_serde_json(json: &str) -> bool {
        let expected = serde_json::from_str::<&RawValue>(json).ok().map(RawValue::get);
        assert_eq!(Cursor::whole(json, Cursor::value).ok(), expected, "{json:?}");
        expected.is_some()
    }

    /// Tries every row of `length` pieces, and tells how many were JSON.
    fn try_all(before: &str, pieces: &[&str], length: usize, after: &str) -> usize {
        match length {
            0 => assert_agrees_with_serde_json(&format!("{before}{after}")).into(),
            _ => pieces.iter().map(|piece| try_all(&format!("{before}{piece}"), pieces, length - 1, after)).sum(),
        }
    }

    #[test]
    fn every_short_text_is_json_to_the_cursor_just_if_it_is_to_serde_json() {
        assert!(try_all("", &["{", "}", "[", "]", ",", ":", "\"\"", "1"], 6, "") > 0);
        assert!(try_all("{\"\":", &["{", "}", "[", "]", ",", "\"\":", "1", ""], 6, "}") > 0);
        assert!(try_all("", &["-", "+", "0", "7", ".", "e", "E", " ", ""], 5, "") > 0);
        assert!(try_all("[", &["null", "true", "false", "nul", "True", ",", "\t", "\r", "\u{c}", "é", ""], 3, "]") > 0);
        assert!(try_all("\"", &["\\", "u", "\"", "d8", "0F", "g", "é", ""], 5, "\"") > 0);
    }

    #[test]
    fn any_character_is_judged_rightly_at_any_place_in_a_string() {
        for character in ('\0'..='\u{100}').chain(['\u{2022}', '\u{1f600}']) {
            for (before, after) in (0..18).flat_map(|before| [0, 1, 9].map(|after| (before, after))) {
                let (before, after) = ("x".repeat(before), "#".repeat(after));
                assert_agrees_with_serde_json(&format!("\"{before}{character}{after}\""));
                assert_agrees_with_serde_json(&format!("\"{before}\\{character}{after}\""));
            }
        }
    }

    #[test]
    fn the_cursor_and_serde_json_agree_on_damaged_documents() {
        for seed in 0..5000 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let json = samples::json(random, 5);
            assert!(assert_agrees_with_serde_json(&json));
            assert_agrees_with_serde_json(&samples::damaged(random, &json));
        }
    }
}
