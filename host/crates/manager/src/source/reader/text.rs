//! From bytes to text, and from text to YAML documents, within limits.

use std::{path::Path, thread};

use pintle_core::manifest::MAX_DEPTH;
use serde::de::DeserializeOwned;
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter, budget::BudgetBreach};

use super::ReadError;

/// Unoptimised, the parser overflows an ordinary thread's stack before it reaches `MAX_DEPTH`.
const STACK_BYTES: usize = 16 << 20;
const MAX_DOCUMENTS: usize = 1000;
// These two count each use of an alias anew.
const MAX_VALUES: usize = 100_000;
const MAX_TEXT_MIB: usize = 8;

/// Reads UTF-8, or UTF-16 that starts with a byte-order mark.
pub fn decode(file: &Path, bytes: &[u8]) -> Result<String, ReadError> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER));
        let cause = format!("invalid {}; save the file as UTF-8", encoding.name());
        return Err(ReadError::new(file, line.map(|index| index as u64 + 1), cause));
    }
    Ok(text.into_owned())
}

/// Leaves out the empty ones.
pub fn documents<T: DeserializeOwned + Send>(file: &Path, text: &str) -> Result<Vec<T>, ReadError> {
    thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || parse(file, text));
        let parser = parser.map_err(|error| ReadError::new(file, None, error))?;
        parser.join().unwrap_or_else(|_| Err(ReadError::new(file, None, "the YAML parser failed")))
    })
}

/// Scalars mean what they do to kubectl: `yes` is true, and `010` is 8.
fn parse<T: DeserializeOwned>(file: &Path, text: &str) -> Result<Vec<T>, ReadError> {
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
