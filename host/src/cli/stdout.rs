//! What a command answers.

use std::io::{self, Write};

use anyhow::Context;
use serde::Serialize;

use super::printable;

/// Unlike `print!`, it does not mind a reader that has left, as `head` does.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("could not write the output"),
        _ => Ok(()),
    }
}

/// As one document of a stream.
pub fn print_yaml(document: &impl Serialize) -> anyhow::Result<()> {
    print(&format!("---\n{}", serde_saphyr::to_string(document).context("could not write YAML")?))
}

/// One line on standard error, beside the answer.
pub fn say(text: &str) {
    crate::stderr::write(&(printable::line(text) + "\n"));
}

pub fn note(text: &str) {
    say(&format!("note: {text}"));
}
