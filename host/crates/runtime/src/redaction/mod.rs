//! Finds Secrets' values wherever they reappear, and puts stand-ins in their place.
//!
//! A stand-in is letters and digits, as long as its value, and the same at every place. So copying
//! it, escaping it or encoding it in base64 gives just what redacting the copy of the real value
//! gives, and a plugin that does no more than that cannot tell the two apart.

mod derived;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, collections::HashMap};

use base64::{
    Engine, alphabet,
    engine::general_purpose::{GeneralPurpose, NO_PAD, STANDARD},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, value::RawValue};

/// A shorter value would be found all over. It is replaced only where it is a whole Secret entry.
const SHORTEST_SOUGHT: usize = 4;
/// A shorter value is replaced only where it is a word of its own.
const SHORTEST_WITHIN_WORDS: usize = 8;
/// A word as long as this is no field's name, and with a digit in it may be a credential by itself.
const TOKEN_BYTES: usize = 16;
/// A longer value is sought only whole, plain or in base64.
const LONGEST_RESPELT: usize = 64 << 10;
/// How many layers of base64, or of JSON within a string, are looked through.
const LAYERS: u8 = 3;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const LENIENT: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// The ways in which a value is written into something else, base64 aside.
const SPELLINGS: [fn(&[u8]) -> String; 6] = [
    |value| {
        let quoted = Value::from(String::from_utf8_lossy(value)).to_string();
        quoted[1..quoted.len() - 1].into()
    },
    |value| percent_encode(value, RESERVED_IN_URLS).to_string(),
    |value| percent_encode(value, NON_ALPHANUMERIC).to_string(),
    |value| form_urlencoded::byte_serialize(value).collect(),
    |value| percent_encode(STANDARD.encode(value).as_bytes(), NON_ALPHANUMERIC).to_string(),
    |value| hex::encode(value),
];

#[derive(Default)]
pub struct Redactor {
    /// By the value, less any white space around it.
    stand_ins: HashMap<Vec<u8>, Vec<u8>>,
    /// By their first bytes, the longest first.
    sought: HashMap<[u8; SHORTEST_SOUGHT], Vec<Sought>>,
}

struct Sought {
    spelling: Vec<u8>,
    stand_in: Vec<u8>,
}

pub fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

/// Learning what to hide.
impl Redactor {
    /// How many values it knows.
    pub fn count(&self) -> usize {
        self.stand_ins.len()
    }

    pub fn learn(&mut self, value: &[u8]) {
        let value = value.trim_ascii();
        self.seek(value);
        if value.len() <= LONGEST_RESPELT {
            // A plugin may take the token out of a kubeconfig, and send that alone.
            let words = value.split(|byte| !is_base64(*byte));
            let tokens = words.filter(|word| word.len() >= TOKEN_BYTES && word.iter().any(u8::is_ascii_digit));
            tokens.for_each(|token| self.seek(token));
        }
    }

    /// From every Secret in a document, such as one among the manifests of another object, and from each field
    /// that is named like a credential.
    pub fn learn_from_document(&mut self, document: &Value) {
        match document {
            Value::Object(_) if is_secret(document) => self.learn_from_secret(document),
            Value::Object(_) if document["kind"] == "TokenRequest" => {
                self.learn(document["status"]["token"].as_str().unwrap_or_default().as_bytes());
            }
            Value::Object(members) => {
                let credentials = derived::named_credentials(members);
                credentials.filter(|value| value.len() >= SHORTEST_SOUGHT).for_each(|value| self.learn(&value));
                let applied = members.get(LAST_APPLIED).and_then(parse_text);
                members.values().chain(&applied).for_each(|member| self.learn_from_document(member));
            }
            Value::Array(items) => items.iter().for_each(|item| self.learn_from_document(item)),
            _ => {}
        }
    }

    /// From a Secret, or from a merge patch of one.
    pub fn learn_from_secret(&mut self, secret: &Value) {
        let metadata = &secret["metadata"];
        for part in ["data", "stringData"] {
            let Some(entries) = secret[part].as_object() else { continue };
            // Such words are on show anyway, and replacing them would rename all that bears them.
            let names = [&metadata["name"], &metadata["namespace"]].into_iter().filter_map(Value::as_str);
            let public: Vec<_> = names.chain(entries.keys().map(String::as_str)).chain(["true", "false"]).collect();
            for text in entries.values().filter_map(Value::as_str) {
                let decoded = if part == "data" { STANDARD.decode(text).ok() } else { None };
                let value = decoded.as_deref().unwrap_or(text.as_bytes()).trim_ascii();
                match public.iter().any(|word| word.as_bytes() == value) {
                    true => drop(self.assign(value)),
                    false => self.learn(value),
                }
            }
        }
        if let Some(applied) = parse_text(&metadata["annotations"][LAST_APPLIED]) {
            self.learn_from_secret(&applied);
        }
    }

    /// From two versions of an object. What a known value replaces is likely the value before it.
    pub fn learn_from_change(&mut self, before: &Value, after: &Value) {
        for [before, after] in derived::changed_text(before, after) {
            if self.text(after) != after && self.text(before) == before {
                self.learn(before.as_bytes());
            }
        }
    }

    /// Gives the stand-in, if the value is a new one.
    fn assign(&mut self, value: &[u8]) -> Option<Vec<u8>> {
        if value.is_empty() || self.stand_ins.contains_key(value) {
            return None;
        }
        let name = format!("redacted{}", self.count() + 1).into_bytes();
        let mut stand_in = name[name.len().saturating_sub(value.len())..].to_vec();
        stand_in.resize(value.len(), b'x');
        self.stand_ins.insert(value.into(), stand_in.clone());
        Some(stand_in)
    }

    fn seek(&mut self, value: &[u8]) {
        let Some(stand_in) = self.assign(value).filter(|_| value.len() >= SHORTEST_SOUGHT) else { return };
        let spellings = SPELLINGS.iter().filter(|_| value.len() <= LONGEST_RESPELT);
        let respelt = spellings.map(|spell| (spell(value).into_bytes(), spell(&stand_in).into_bytes()));
        for (spelling, stand_in) in [(value.to_vec(), stand_in.clone())].into_iter().chain(respelt) {
            let Some(start) = spelling.first_chunk() else { continue };
            let alike = self.sought.entry(*start).or_default();
            if alike.iter().all(|sought| sought.spelling != spelling) {
                alike.push(Sought { spelling, stand_in });
                alike.sort_by_key(|sought| Reverse(sought.spelling.len()));
            }
        }
    }
}

/// Hiding it.
impl Redactor {
    pub fn text(&self, text: &str) -> String {
        self.text_through(LAYERS, text)
    }

    /// Changes the strings in valid JSON and nothing else: not its order, nor how it spells numbers.
    pub fn json(&self, json: &str) -> String {
        self.json_through(LAYERS, json)
    }

    fn text_through(&self, layers: u8, text: &str) -> String {
        let text = String::from_utf8_lossy(&self.bytes_through(LAYERS, text.as_bytes())).into_owned();
        match layers > 0 && text.starts_with(['{', '[']) && serde_json::from_str::<&RawValue>(&text).is_ok() {
            true => self.json_through(layers - 1, &text),
            false => text,
        }
    }

    fn json_through(&self, layers: u8, json: &str) -> String {
        let (mut redacted, mut rest, mut in_string_data) = (String::with_capacity(json.len()), json, false);
        while let Some(start) = rest.find('"') {
            let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<&RawValue>();
            let Some(Ok(literal)) = strings.next() else { break };
            let (between, literal) = (&rest[..start], literal.get());
            rest = &rest[start + literal.len()..];

            // Half of a surrogate pair is valid JSON, but no text.
            let text = serde_json::from_str(literal).unwrap_or_else(|_| literal.trim_matches('"').to_owned());
            let is_name = rest.trim_start().starts_with(':');
            in_string_data = (in_string_data && !between.contains('}')) || (is_name && text == "stringData");
            let entry = if in_string_data && !is_name { self.whole(text.as_bytes()) } else { None };
            let hidden = match entry {
                Some(stand_in) => String::from_utf8_lossy(&stand_in).into_owned(),
                None if is_name && text.len() < TOKEN_BYTES => text.clone(),
                None => self.text_through(layers, &text),
            };
            redacted.push_str(between);
            redacted.push_str(&if hidden == text { literal.into() } else { Value::from(hidden).to_string() });
        }
        redacted + rest
    }

    fn bytes_through(&self, layers: u8, bytes: &[u8]) -> Vec<u8> {
        let (mut redacted, mut at) = (Vec::with_capacity(bytes.len()), 0);
        while at < bytes.len() {
            let starts_run = layers > 0 && (at == 0 || !is_base64(bytes[at - 1]));
            let encoded = if starts_run { self.encoded_at(layers - 1, &bytes[at..]) } else { None };
            // The same run may hold another value in the clear, as the path of a URL can.
            let encoded = encoded.map(|(length, run)| (length, self.bytes_through(0, &run)));
            match self.plain_at(bytes, at).into_iter().chain(encoded).max_by_key(|(length, _)| *length) {
                Some((length, stand_in)) => {
                    redacted.extend(stand_in);
                    at += length;
                }
                None => {
                    redacted.push(bytes[at]);
                    at += 1;
                }
            }
        }
        redacted
    }

    /// The length of a value that starts at `at`, and its stand-in.
    fn plain_at(&self, bytes: &[u8], at: usize) -> Option<(usize, Vec<u8>)> {
        let rest = &bytes[at..];
        let is_edge = |index: Option<usize>| !index.and_then(|i| bytes.get(i)).is_some_and(u8::is_ascii_alphanumeric);
        // The host cuts long messages short, perhaps in the middle of a value.
        let cut = rest.strip_suffix("…".as_bytes()).filter(|cut| cut.len() >= SHORTEST_WITHIN_WORDS);
        self.sought.get(rest.first_chunk::<SHORTEST_SOUGHT>()?)?.iter().find_map(|Sought { spelling, stand_in }| {
            let length = spelling.len();
            if rest.starts_with(spelling) {
                let counts =
                    length >= SHORTEST_WITHIN_WORDS || (is_edge(at.checked_sub(1)) && is_edge(Some(at + length)));
                return counts.then(|| (length, stand_in.clone()));
            }
            let cut = cut.filter(|cut| spelling.starts_with(cut))?;
            Some((cut.len(), stand_in.iter().copied().take(cut.len()).collect()))
        })
    }

    /// The same for the run of base64, in either alphabet, that `bytes` starts with.
    fn encoded_at(&self, layers: u8, bytes: &[u8]) -> Option<(usize, Vec<u8>)> {
        let run = &bytes[..bytes.iter().take_while(|byte| is_base64(**byte)).count()];
        let padding = bytes[run.len()..].iter().take_while(|byte| **byte == b'=').count();
        let is_padded = (run.len() + padding).is_multiple_of(4);
        let standard = |byte: &u8| match byte {
            b'-' => b'+',
            b'_' => b'/',
            other => *other,
        };
        let mut redacted = run.to_vec();
        // The run may start before the base64 does, as the path of a URL would.
        for skipped in 0..run.len().min(4) {
            let rest = &mut redacted[skipped..];
            let usable = rest.len() - usize::from(rest.len() % 4 == 1);
            let Ok(decoded) = LENIENT.decode(rest[..usable].iter().map(standard).collect::<Vec<_>>()) else { continue };
            let whole = if skipped == 0 && is_padded { self.whole(&decoded) } else { None };
            let mut hidden = whole.unwrap_or_else(|| self.bytes_through(layers, &decoded));
            if hidden == decoded {
                continue;
            }
            if hidden.len() != decoded.len() && skipped == 0 {
                // A value was escaped within, and its stand-in needs no escapes.
                let encoded = if is_padded { STANDARD.encode(hidden) } else { LENIENT.encode(hidden) };
                return Some((run.len() + padding, encoded.into_bytes()));
            }
            hidden.resize(decoded.len(), b'x');
            for (old, new) in rest.iter_mut().zip(LENIENT.encode(hidden).bytes()) {
                if standard(old) != new {
                    *old = new;
                }
            }
        }
        (redacted != run).then_some((run.len(), redacted))
    }

    /// The stand-in for what is a value from end to end, however short.
    fn whole(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let (value, start) = (bytes.trim_ascii(), bytes.len() - bytes.trim_ascii_start().len());
        Some([&bytes[..start], &self.stand_ins.get(value)?[..], &bytes[start + value.len()..]].concat())
    }
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte)
}

fn parse_text(text: &Value) -> Option<Value> {
    serde_json::from_str(text.as_str()?).ok()
}
