//! Keeps text from guests and objects as data: it can neither drive a terminal nor start a line.

use std::fmt::Write;

/// Control characters, Unicode's line breaks, and the marks that reorder text on the screen.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text as one line, with escapes such as `\n` and `\u{1b}`.
pub fn line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// The text with its line breaks kept, and a margin that marks the later lines as part of it.
pub fn indented(text: &str, margin: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join(&format!("\n{margin}"))
}

/// The same JSON, with escapes also for the unsafe characters that JSON allows in a string.
pub fn json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c > ' ' && is_unsafe(c) {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "é\r\n\u{1b}[2J\u{7f}\u{9b}\u{2028}\u{202e}";

    #[test]
    fn a_line_keeps_letters_and_escapes_the_rest() {
        assert_eq!(line(HOSTILE), r"é\r\n\u{1b}[2J\u{7f}\u{9b}\u{2028}\u{202e}");
    }

    #[test]
    fn later_lines_get_the_margin() {
        assert_eq!(indented("a\nb\rc", "  "), "a\n  b\\rc");
    }

    #[test]
    fn json_means_the_same_without_the_characters() {
        let safe = json(&serde_json::to_string(HOSTILE).unwrap());
        assert!(!safe.contains(is_unsafe), "{safe:?}");
        assert_eq!(serde_json::from_str::<String>(&safe).unwrap(), HOSTILE);
    }
}
