//! Random objects and queries over a universe small enough that they often meet, and random JSON.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::{Object, Packer, Projection, Query, Resource};

fn pick(random: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[random.usize(..choices.len())]
}

pub fn namespace(random: &mut Rng) -> &'static str {
    pick(random, &["a", "a-b", "b"])
}

pub fn name(random: &mut Rng) -> &'static str {
    pick(random, &["w", "x", "y", "z"])
}

pub fn object(random: &mut Rng) -> Arc<Object> {
    let mut labels = Map::new();
    for key in ["app", "tier"] {
        if random.bool() {
            labels.insert(key.into(), Value::from(pick(random, &["1", "2", ""])));
        }
    }
    config_map(json!({
        "metadata": {"namespace": namespace(random), "name": name(random), "labels": labels},
        "spec": {"node": random.choice([Some("m"), Some("n"), None])},
    }))
}

pub fn query(random: &mut Rng) -> Query {
    let mut requirements = Vec::new();
    for _ in 0..random.usize(..3) {
        let form = pick(random, &["K=1", "K=2", "K=", "K!=1", "K", "!K", "K in (1,2)", "K notin (1,2)", "K>1", "K<2"]);
        requirements.push(form.replace('K', pick(random, &["app", "tier"])));
    }
    let fields =
        pick(random, &["", "", "", "spec.node=m", "spec.node=", "spec.node!=m", "metadata.name=x,spec.node=n"]);
    Query {
        namespace: if random.bool() { namespace(random) } else { "" }.into(),
        labels: requirements.join(",").parse().unwrap(),
        fields: fields.parse().unwrap(),
    }
}

/// Up to `most` of the pieces in a row.
pub fn text(random: &mut Rng, pieces: &[&'static str], most: usize) -> String {
    (0..random.usize(..=most)).map(|_| pick(random, pieces)).collect()
}

/// A string as JSON, with the characters and escapes that trouble parsers.
fn json_string(random: &mut Rng) -> String {
    let pieces = ["a", "0", "1", "/", "~", "é", "}", ",", r#"\""#, r"\\", r"\n", r"\u0061", r"\/", r"\ud83d\ude00"];
    format!("\"{}\"", text(random, &pieces, 2))
}

/// Any JSON, with spaces inside it and perhaps a name twice.
pub fn json(random: &mut Rng, depth: usize) -> String {
    let several = |random: &mut Rng, one: &dyn Fn(&mut Rng) -> String| {
        let padded = |_| format!("{}{}{}", text(random, &[" ", "\n"], 1), one(random), text(random, &[" "], 1));
        let count = depth.min(3);
        (0..count).map(padded).collect::<Vec<_>>().join(",")
    };
    let inner = |random: &mut Rng| {
        let depth = random.usize(..depth);
        json(random, depth)
    };
    match random.bool() {
        true if depth == 0 => json_string(random),
        false if depth == 0 => {
            pick(random, &["null", "true", "0", "-1.5e3", "12345678901234567890", "{}", "[]"]).into()
        }
        true => format!("[{}]", several(random, &inner)),
        false => format!("{{{}}}", several(random, &|random| format!("{}: {}", json_string(random), inner(random)))),
    }
}

/// The text cut short, or with a piece lost or put in.
pub fn damaged(random: &mut Rng, text: &str) -> String {
    let start = text.floor_char_boundary(random.usize(..=text.len()));
    let end = text.floor_char_boundary(start + [0, 1, 5, text.len()][random.usize(..4)]);
    [&text[..start], pick(random, &["", "", "\"", "\\", "{", "]", ",", ":", "\0", "null"]), &text[end..]].concat()
}

/// A namespaced kind of the core group.
pub fn resource(kind: &str) -> Arc<Resource> {
    let plural = format!("{}s", kind.to_lowercase()).into();
    Arc::new(Resource { group: "".into(), version: "v1".into(), kind: kind.into(), plural, namespaced: true })
}

pub fn config_map(json: serde_json::Value) -> Arc<Object> {
    let object =
        Object::parse(&resource("ConfigMap"), &json.to_string(), Projection::default(), &mut Packer::default());
    Arc::new(object.expect("the sample is an object"))
}
