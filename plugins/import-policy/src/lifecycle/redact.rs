//! Taking rendered values out of the API server's refusals, which quote what they refuse.

use regex_lite::{Captures, Regex};

const REDACTED: &str = "(redacted)";

/// Removes these values wherever they are, since admission webhooks and policies word their own
/// messages, and then every quoted string that is not known to be public.
pub fn redact<'a>(
    message: &str,
    values: impl IntoIterator<Item = &'a str>,
    is_public: impl Fn(&str) -> bool,
) -> String {
    let mut values: Vec<_> = values.into_iter().filter(|it| !is_public(it)).collect();
    // One may be a part of another.
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    let message = values.iter().fold(message.to_owned(), |message, value| message.replace(value, REDACTED));

    let quoted = Regex::new(r#"(?s)"((?:[^"\\]|\\.)*)(?:"|$)"#).expect("the pattern is valid");
    let replace = |found: &Captures| {
        if is_public(&found[1]) { found[0].to_owned() } else { REDACTED.into() }
    };
    quoted.replace_all(&message, replace).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_text_is_quoted() {
        for (message, expected) in [
            (r#"PediaCluster "edge" is invalid"#, r#"PediaCluster "edge" is invalid"#),
            (r#"labels: Invalid value: "a\"b\\": too odd"#, "labels: Invalid value: (redacted): too odd"),
            ("denied: dG9rZW4= and dG9r are revoked", "denied: (redacted) and (redacted) are revoked"),
            (r#"cut short: "hunt"#, "cut short: (redacted)"),
        ] {
            assert_eq!(redact(message, ["dG9r", "dG9rZW4="], |text| text == "edge"), expected);
        }
    }
}
