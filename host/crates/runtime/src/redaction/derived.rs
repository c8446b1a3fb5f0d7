//! Finds credentials in an object that was made from a Secret, where that Secret was not read or has changed since.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value};

/// How the names of fields that hold a credential end, in lower case and without punctuation.
const ENDINGS: [&str; 11] = [
    "apikey",
    "clientsecret",
    "keydata",
    "kubeconfig",
    "passphrase",
    "password",
    "privatekey",
    "secretaccesskey",
    "secretkey",
    "token",
    "tokendata",
];

/// The values of the members that are named like a credential, or of a variable that is. Base64 of text is decoded,
/// so that its stand-in is base64 too.
pub(super) fn named_credentials(members: &Map<String, Value>) -> impl Iterator<Item = Vec<u8>> {
    let variable = members.get("name").and_then(Value::as_str).zip(members.get("value"));
    let fields = members.iter().map(|(name, value)| (name.as_str(), value)).chain(variable);
    fields.filter_map(|(name, value)| {
        // A template only says where the credential will come from, and a switch whether there is one.
        let text = value.as_str().filter(|text| !text.contains("{{") && !["true", "false"].contains(text))?;
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase();
        let decoded = || STANDARD.decode(text).ok().filter(|bytes| str::from_utf8(bytes).is_ok());
        ENDINGS.iter().any(|ending| name.ends_with(ending)).then(|| decoded().unwrap_or(text.into()))
    })
}

/// For each string that differs between two versions of an object, the stretch that changed: before, and after.
pub(super) fn changed_text<'a>(before: &'a Value, after: &'a Value) -> Vec<[&'a str; 2]> {
    match (before, after) {
        (Value::String(before), Value::String(after)) if before != after => vec![without_common_ends(before, after)],
        (Value::Array(before), Value::Array(after)) => {
            before.iter().zip(after).flat_map(|(before, after)| changed_text(before, after)).collect()
        }
        (Value::Object(before), _) => before.iter().flat_map(|(name, it)| changed_text(it, &after[name])).collect(),
        _ => Vec::new(),
    }
}

/// By whole words, since two passwords may well start or end alike.
fn without_common_ends<'a>(before: &'a str, after: &'a str) -> [&'a str; 2] {
    let words = |text: &'a str| text.split_inclusive(char::is_whitespace);
    let common_length = |pairs: &mut dyn Iterator<Item = (&str, &str)>| -> usize {
        pairs.take_while(|(before, after)| before == after).map(|(word, _)| word.len()).sum()
    };
    let start = common_length(&mut words(before).zip(words(after)));
    let (before, after) = (&before[start..], &after[start..]);
    let end = common_length(&mut words(before).rev().zip(words(after).rev()));
    [before, after].map(|text| &text[..text.len() - end])
}
