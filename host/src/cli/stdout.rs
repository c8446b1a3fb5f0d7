//! What a command answers.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::Context;
use serde::Serialize;

use crate::printable;

static HAS_READER: AtomicBool = AtomicBool::new(true);

/// Unlike `print!`, it does not mind a reader that has left, as `head` does.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => HAS_READER.store(false, Relaxed),
        written => written.context("could not write the output")?,
    }
    Ok(())
}

/// False once [`print`] has found the reader gone. A command that would print for ever should then end.
pub fn has_reader() -> bool {
    HAS_READER.load(Relaxed)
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
