//! The part of Sprig that policies have use for. All are pure: a clock or a random number would
//! rewrite a PediaCluster at every reconcile.
//!
//! A missing value does for an empty string, list or map. No failure may quote an argument.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gotmpl::{FuncMap, TemplateError, Value, ValueFunc};
use pintle_sdk::serde_json;
use regex_lite::Regex;
use sha2::{Digest, Sha256};

use super::data::{from_json, to_json};

/// How the failures of these functions begin, and that of `fail`, which has the caller's own text.
pub const FAILURE: &str = "error calling ";
pub const FAIL: &str = "error calling fail: ";

const MAX_INDENT: usize = 1000;

type Outcome<T = Value> = Result<T, String>;
type Function = fn(&[Value]) -> Outcome;

#[rustfmt::skip]
const FUNCTIONS: &[(&str, Function)] = &[
    ("contains",   |args| texts(args).map(|[part, text]| Value::Bool(text.contains(part)))),
    ("hasPrefix",  |args| texts(args).map(|[part, text]| Value::Bool(text.starts_with(part)))),
    ("hasSuffix",  |args| texts(args).map(|[part, text]| Value::Bool(text.ends_with(part)))),
    ("trimPrefix", |args| texts(args).map(|[part, text]| text.strip_prefix(part).unwrap_or(text).into())),
    ("trimSuffix", |args| texts(args).map(|[part, text]| text.strip_suffix(part).unwrap_or(text).into())),
    ("trimAll",    |args| texts(args).map(|[set, text]| text.trim_matches(|c| set.contains(c)).into())),
    ("trim",       |args| texts(args).map(|[text]| text.trim().into())),
    ("nospace",    |args| texts(args).map(|[text]| text.replace(char::is_whitespace, "").into())),
    ("lower",      |args| texts(args).map(|[text]| text.to_lowercase().into())),
    ("upper",      |args| texts(args).map(|[text]| text.to_uppercase().into())),
    ("replace",    |args| texts(args).map(|[old, new, text]| text.replace(old, new).into())),
    ("trunc",      trunc),
    ("substr",     substr),
    ("indent",     |args| indent(args).map(Value::from)),
    ("nindent",    |args| indent(args).map(|text| format!("\n{text}").into())),
    ("cat",        |args| Ok(joined(args, " ", |text| text))),
    ("quote",      |args| Ok(joined(args, " ", |text| serde_json::Value::from(text).to_string()))),
    ("squote",     |args| Ok(joined(args, " ", |text| format!("'{text}'")))),
    ("toString",   |args| exactly(args).map(|[_]| joined(args, "", |text| text))),
    ("join",       |args| exactly(args).and_then(|[glue, of]| Ok(joined(list(of)?, text(glue)?, |text| text)))),
    ("splitList",  |args| split(args).map(|parts| Value::List(parts.collect()))),
    ("split",      |args| split(args).map(|parts| map_of(parts.enumerate().map(|(n, part)| (format!("_{n}"), part))))),

    ("regexMatch",      |args| texts(args).and_then(|[re, text]| Ok(Value::Bool(regex(re)?.is_match(text))))),
    ("regexFind",       |args| texts(args).and_then(|[re, text]| Ok(regex(re)?.find(text).map_or("", |it| it.as_str()).into()))),
    ("regexReplaceAll", |args| texts(args).and_then(|[re, text, new]| Ok(regex(re)?.replace_all(text, new).as_ref().into()))),

    ("b64enc",     |args| texts(args).map(|[text]| STANDARD.encode(text).into())),
    ("b64dec",     b64dec),
    ("sha256sum",  |args| texts(args).map(|[text]| hex(&Sha256::digest(text)).into())),
    ("toJson",     |args| exactly(args).map(|[value]| to_json(value).to_string().into())),
    ("fromJson",   |args| texts(args).map(|[text]| from_json(text).unwrap_or(Value::Nil))),

    ("default",    |args| exactly(args).map(|[fallback, given]| choose(given, given, fallback))),
    ("ternary",    |args| exactly(args).map(|[yes, no, test]| choose(test, yes, no))),
    ("empty",      |args| exactly(args).map(|[value]| Value::Bool(!value.is_truthy()))),
    ("coalesce",   |args| Ok(or_nil(args.iter().find(|it| it.is_truthy())))),
    ("fail",       |args| texts(args).and_then(|[reason]| Err(reason.into()))),

    ("dict",       dict),
    ("get",        |args| exactly(args).and_then(|[of, key]| Ok(entry(of, key)?.cloned().unwrap_or("".into())))),
    ("hasKey",     |args| exactly(args).and_then(|[of, key]| Ok(Value::Bool(entry(of, key)?.is_some())))),
    ("keys",       keys),
    ("dig",        dig),

    ("list",       |args| Ok(Value::List(args.into()))),
    ("first",      |args| exactly(args).and_then(|[of]| Ok(or_nil(list(of)?.first())))),
    ("last",       |args| exactly(args).and_then(|[of]| Ok(or_nil(list(of)?.last())))),
    ("has",        |args| exactly(args).and_then(|[item, of]| Ok(Value::Bool(list(of)?.contains(item))))),

    ("int",        to_integer),
    ("int64",      to_integer),
    ("atoi",       to_integer),
    ("add",        |args| Ok(Value::Int(args.iter().map(integer).fold(0, i64::wrapping_add)))),
    ("sub",        |args| exactly(args).map(|[a, b]| Value::Int(integer(a).wrapping_sub(integer(b))))),
];

pub fn exists(name: &str) -> bool {
    FUNCTIONS.iter().any(|(known, _)| *known == name)
}

pub fn all() -> FuncMap {
    let adapt = |&(name, function): &(&'static str, Function)| {
        let explain = move |problem| TemplateError::Exec(format!("{FAILURE}{name}: {problem}"));
        let call: ValueFunc = Arc::new(move |args| function(args).map_err(explain));
        (name.to_owned(), call)
    };
    FUNCTIONS.iter().map(adapt).collect()
}

/// A negative length keeps the end.
fn trunc(args: &[Value]) -> Outcome {
    let [length, whole] = exactly(args)?;
    let (length, whole) = (integer(length), text(whole)?);
    Ok(match length {
        0.. => characters(whole, 0, length),
        _ => characters(whole, whole.chars().count() as i64 + length, -1),
    })
}

fn substr(args: &[Value]) -> Outcome {
    let [start, end, whole] = exactly(args)?;
    Ok(characters(text(whole)?, integer(start), integer(end)))
}

/// A negative bound is none.
fn characters(text: &str, start: i64, end: i64) -> Value {
    let inside = |&(at, _): &(i64, char)| at >= start && (end < 0 || at < end);
    let kept = (0..).zip(text.chars()).filter(inside);
    kept.map(|(_, character)| character).collect::<String>().into()
}

fn indent(args: &[Value]) -> Outcome<String> {
    let [width, lines] = exactly(args)?;
    let width = usize::try_from(integer(width)).ok().filter(|&it| it <= MAX_INDENT);
    let margin = " ".repeat(width.ok_or(format!("the width must be from 0 to {MAX_INDENT}"))?);
    Ok(format!("{margin}{}", text(lines)?.replace('\n', &format!("\n{margin}"))))
}

fn split(args: &[Value]) -> Outcome<impl Iterator<Item = Value>> {
    let [separator, whole] = texts(args)?;
    // An empty separator gives the characters, and unlike in Rust nothing at the ends.
    let parts = whole.split(separator).filter(move |part| !(separator.is_empty() && part.is_empty()));
    Ok(parts.map(Value::from))
}

fn joined(values: &[Value], glue: &str, dress: fn(String) -> String) -> Value {
    let present = values.iter().filter(|value| !matches!(value, Value::Nil));
    let parts: Vec<_> = present.map(|value| dress(value.to_string())).collect();
    parts.join(glue).into()
}

fn regex(pattern: &str) -> Outcome<Regex> {
    Regex::new(pattern).map_err(|_| "the pattern is not a valid regular expression".into())
}

/// Sprig gives its error's text as the result, which would then pass for a credential.
fn b64dec(args: &[Value]) -> Outcome {
    let [encoded] = texts(args)?;
    let bytes = STANDARD.decode(encoded.replace(['\r', '\n'], ""));
    let decoded = String::from_utf8(bytes.map_err(|_| "the value is not base64")?);
    Ok(decoded.map_err(|_| "the value is binary, and templates hold only text")?.into())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn choose(test: &Value, yes: &Value, no: &Value) -> Value {
    if test.is_truthy() { yes } else { no }.clone()
}

fn dict(args: &[Value]) -> Outcome {
    let entry = |pair: &[Value]| (pair[0].to_string(), pair.get(1).cloned().unwrap_or("".into()));
    Ok(map_of(args.chunks(2).map(entry)))
}

fn keys(args: &[Value]) -> Outcome {
    let mut keys = Vec::new();
    for of in args {
        keys.extend(map(of)?.keys().cloned().map(Value::String));
    }
    Ok(keys.into())
}

fn dig(args: &[Value]) -> Outcome {
    let [path @ .., fallback, root] = args else {
        return Err("it takes keys, a default and a map".into());
    };
    let mut found = root;
    for key in path {
        match entry(found, key)? {
            Some(inner) => found = inner,
            None => return Ok(fallback.clone()),
        }
    }
    Ok(found.clone())
}

fn to_integer(args: &[Value]) -> Outcome {
    exactly(args).map(|[value]| Value::Int(integer(value)))
}

fn or_nil(value: Option<&Value>) -> Value {
    value.cloned().unwrap_or(Value::Nil)
}

fn map_of(entries: impl Iterator<Item = (String, Value)>) -> Value {
    entries.collect::<BTreeMap<_, _>>().into()
}

fn exactly<const N: usize>(args: &[Value]) -> Outcome<&[Value; N]> {
    let wrong = |_| format!("wrong number of arguments: want {N}, got {}", args.len());
    args.try_into().map_err(wrong)
}

fn texts<const N: usize>(args: &[Value]) -> Outcome<[&str; N]> {
    let mut texts = [""; N];
    for (slot, value) in texts.iter_mut().zip(exactly::<N>(args)?) {
        *slot = text(value)?;
    }
    Ok(texts)
}

fn text(value: &Value) -> Outcome<&str> {
    match value {
        Value::String(text) => Ok(text),
        Value::Nil => Ok(""),
        other => Err(mismatch("a string", other)),
    }
}

fn list(value: &Value) -> Outcome<&[Value]> {
    match value {
        Value::List(items) => Ok(items),
        Value::Nil => Ok(&[]),
        other => Err(mismatch("a list", other)),
    }
}

fn map(value: &Value) -> Outcome<&BTreeMap<Arc<str>, Value>> {
    static EMPTY: BTreeMap<Arc<str>, Value> = BTreeMap::new();
    match value {
        Value::Map(entries) => Ok(entries),
        Value::Nil => Ok(&EMPTY),
        other => Err(mismatch("a map", other)),
    }
}

fn entry<'a>(of: &'a Value, key: &Value) -> Outcome<Option<&'a Value>> {
    Ok(map(of)?.get(text(key)?))
}

/// As in Sprig, what is no number counts as zero.
fn integer(value: &Value) -> i64 {
    match value {
        Value::String(text) => text.parse().unwrap_or_default(),
        Value::Bool(value) => (*value).into(),
        other => other.as_int().unwrap_or_default(),
    }
}

fn mismatch(expected: &str, found: &Value) -> String {
    format!("expected {expected}, got {}", found.type_name())
}
