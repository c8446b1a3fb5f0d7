//! From bytes to text, and from text to YAML documents, within limits.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter, budget::BudgetBreach};

use super::ReadError;

const MAX_DEPTH: usize = 64;
const MAX_DOCUMENTS: usize = 1000;
// These two count each use of an alias anew.
const MAX_VALUES: usize = 100_000;
const MAX_TEXT_MIB: usize = 8;

/// UTF-8 or UTF-16, told apart as YAML says: by a byte-order mark, or by where the zeros are.
pub fn decode(file: &Path, bytes: &[u8]) -> Result<String, ReadError> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok().filter(|_| rest.is_empty()).ok_or_else(|| ReadError::new(file, None, "invalid UTF-16"))
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.into()).map_err(|error| {
            let breaks = memchr::memchr_iter(b'\n', &bytes[..error.utf8_error().valid_up_to()]).count();
            ReadError::new(file, Some(breaks as u64 + 1), "invalid UTF-8")
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Leaves out the empty ones. Scalars mean what they do to kubectl: `yes` is true, `010` is 8.
pub fn documents<T: DeserializeOwned>(file: &Path, text: &str) -> Result<Vec<T>, ReadError> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: MAX_DOCUMENTS,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_TEXT_MIB << 20,
            enforce_alias_anchor_ratio: false,
        },
        emit_comments: false,
        legacy_octal_numbers: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options(text, options)
        .map_err(|error| ReadError::new(file, error.location().map(|location| location.line()), describe(&error)))
}

fn describe(error: &Error) -> String {
    match error {
        Error::AliasError { error, .. } => describe(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => format!("nested more than {MAX_DEPTH} deep"),
        Error::Budget { breach: BudgetBreach::Documents { .. }, .. } => format!("more than {MAX_DOCUMENTS} documents"),
        Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } => {
            format!("more than {MAX_VALUES} keys and values once aliases are expanded")
        }
        Error::Budget { breach: BudgetBreach::ScalarBytes { .. }, .. } => {
            format!("more than {MAX_TEXT_MIB} MiB of text once aliases are expanded")
        }
        _ => UserMessageFormatter.format_message(error).into(),
    }
}
