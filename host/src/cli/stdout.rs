//! What a command answers.

use std::io::{self, Write};

use anyhow::Context;

/// Unlike `print!`, it does not mind a reader that has left, as `head` does.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("could not write the output"),
        _ => Ok(()),
    }
}
