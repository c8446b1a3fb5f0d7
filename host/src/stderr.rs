//! Remarks for the person at the terminal.

use std::io::{self, Write};

/// Unlike `eprint!`, it does not mind a reader that has left.
pub fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
