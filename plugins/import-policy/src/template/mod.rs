//! Go templates over `.source` and `.references`.
//!
//! Errors end up in conditions, Events and the log, and the objects may be Secrets. So an error
//! names types, functions and the template's own text, and never a value.

mod check;
mod data;
mod fields;
mod functions;
#[cfg(test)]
mod tests;

use std::fmt;

use gotmpl::TemplateError;
use pintle_sdk::prelude::*;

pub use self::data::Data;
use self::fields::Fields;
use crate::problem::blocked;

/// More than etcd would store.
const MAX_OUTPUT_BYTES: usize = 2 << 20;
/// With this, a runaway loop gets a condition rather than the host's timeout.
const MAX_ITERATIONS: u64 = 100_000;

pub struct Template {
    text: String,
    parsed: gotmpl::Template,
    fields: Fields,
}

impl Template {
    /// `field` names the template in errors.
    pub fn required(field: &str, text: &str) -> Result<Self> {
        Self::optional(field, text)?.ok_or_else(|| blocked("InvalidTemplate", format!("{field} is empty")))
    }

    /// `None` if the text is blank.
    pub fn optional(field: &str, text: &str) -> Result<Option<Self>> {
        if text.trim().is_empty() {
            return Ok(None);
        }
        let invalid = |problem| blocked("InvalidTemplate", format!("{field}: {problem}"));
        let parsed = gotmpl::Template::new(field)
            .funcs(functions::all())
            .max_range_iters(MAX_ITERATIONS)
            .parse(text)
            .map_err(|error| invalid(describe(&error, text)))?;
        check::blocks(text).and(check::names(&parsed)).map_err(invalid)?;
        Ok(Some(Self { text: text.into(), fields: Fields::reached_by(&parsed), parsed }))
    }

    pub fn field(&self) -> &str {
        self.parsed.name()
    }

    /// Whether the template itself has this text, which is then no secret.
    pub fn mentions(&self, text: &str) -> bool {
        self.text.contains(text)
    }

    pub fn render(&self, data: &Data) -> Result<String> {
        let root = data.root(&self.fields).context(self.field())?;
        let mut output = Output::default();
        match self.parsed.execute_fmt(&mut output, &root) {
            Ok(()) => Ok(output.0),
            Err(error) => {
                let problem = describe(&error, &self.text);
                Err(blocked("TemplateError", format!("{}: {problem}", self.field())))
            }
        }
    }

    pub fn is_true(&self, data: &Data) -> Result<bool> {
        Ok(self.render(data)?.trim().eq_ignore_ascii_case("true"))
    }
}

#[derive(Default)]
struct Output(String);

impl fmt::Write for Output {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if self.0.len() + piece.len() > MAX_OUTPUT_BYTES {
            return Err(fmt::Error);
        }
        // What Go prints for a missing value. It comes as a piece of its own.
        if piece != "<no value>" {
            self.0.push_str(piece);
        }
        Ok(())
    }
}

/// Lets through only the messages known to hold no value, so a new library version cannot leak one.
fn describe(error: &TemplateError, text: &str) -> String {
    use TemplateError::*;
    match error {
        Parse { line, message, .. } | Lex { line, message, .. } => format!("line {line}: {message}"),
        Exec(message) => describe_failure(message, text),
        IndexOutOfRange { .. } => "index out of range".into(),
        Write => format!("the output is over {MAX_OUTPUT_BYTES} bytes"),
        RangeIterLimit => format!("more than {MAX_ITERATIONS} iterations of range"),
        TypeMismatch { .. } | RecursionLimit | UndefinedVariable(_) | ArgCount { .. } | NotIterable(_) => {
            error.to_string()
        }
        _ => "it cannot be executed".into(),
    }
}

fn describe_failure(message: &str, text: &str) -> String {
    const WITHOUT_VALUES: [&str; 11] = [
        functions::FAILURE,
        "can't evaluate field",
        "can't give argument",
        "cannot assign",
        "cannot index",
        "incompatible types",
        "index of untyped nil",
        "invalid type",
        "nil is not a command",
        "non-comparable type",
        "unexpected ",
    ];
    if let Some(reason) = message.strip_prefix(functions::FAIL) {
        let reason = if text.contains(reason) { reason } else { "(computed text is not shown)" };
        return format!("{}{reason}", functions::FAIL);
    }
    if WITHOUT_VALUES.iter().any(|start| message.starts_with(start)) {
        return message.into();
    }
    let function = message.split(':').next().filter(|name| check::BUILT_IN.contains(name));
    format!("{} got a value that it cannot use", function.unwrap_or("an action"))
}
