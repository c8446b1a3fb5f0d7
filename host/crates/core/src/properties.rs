//! Seeded tests of the parsers here, with serde_json as the judge of what JSON means.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{FieldSelector, Object, Packer, Projection, pointer, samples};

fn seeds() -> impl Iterator<Item = Rng> {
    (0..2000).map(Rng::with_seed)
}

fn tree(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error}: {json}"))
}

fn skim(json: &str, projection: Projection) -> Option<Object> {
    Object::parse(&samples::resource("ConfigMap"), json, projection, &mut Packer::default()).ok()
}

fn every_pointer(value: &Value) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(members) => {
            members.iter().map(|(name, value)| (name.replace('~', "~0").replace('/', "~1"), value)).collect()
        }
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    let below = |(step, child)| every_pointer(child).into_iter().map(move |rest| format!("/{step}{rest}"));
    children.into_iter().flat_map(below).chain([String::new()]).collect()
}

/// With anything at all in the parts that the host does not know.
fn object_json(random: &mut Rng) -> String {
    let [spec, other, managed] = [4, 2, 2].map(|depth| samples::json(random, depth));
    let [name, label] = [(); 2].map(|()| samples::text(random, &["a", "é", r"\u0061", r#"\""#], 3));
    let metadata =
        format!(r#"{{"managedFields":{managed},"name":"{name}","labels":{{"{name}":"{label}"}},"x":{other}}}"#);
    format!(r#"{{ "spec" : {spec}, "metadata":{metadata},"{name}\n":{other}}}"#)
}

#[test]
fn a_pointer_finds_what_serde_json_finds() {
    for mut random in seeds() {
        let json = samples::json(&mut random, 4);
        let whole = tree(&json);
        let guesses =
            (0..5).map(|_| samples::text(&mut random, &["/", "/", "0", "1", "a", "~0", "~1", "~", "+", "-"], 4));
        for path in every_pointer(&whole).into_iter().chain(guesses) {
            assert_eq!(pointer(&json, &path).map(tree).as_ref(), whole.pointer(&path), "{path:?} in {json}");
        }
    }
}

#[test]
fn skimming_an_object_keeps_all_that_serde_json_reads() {
    for mut random in seeds() {
        let json = object_json(&mut random);
        let projection = Projection { metadata_only: random.bool(), managed_fields: random.bool() };
        let mut expected = tree(&json);
        expected.as_object_mut().unwrap().retain(|name, _| name == "metadata" || !projection.metadata_only);
        let metadata = expected["metadata"].as_object_mut().unwrap();
        metadata.retain(|name, _| name != "managedFields" || projection.managed_fields);
        (expected["apiVersion"], expected["kind"]) = (json!("v1"), json!("ConfigMap"));

        let object = skim(&json, projection).expect(&json);
        assert_eq!(tree(&object.json()), expected, "{json}");
        assert_eq!(object.name(), expected["metadata"]["name"], "{json}");
        assert_eq!(Value::from_iter(object.labels()), expected["metadata"]["labels"], "{json}");
    }
}

#[test]
fn a_damaged_object_is_refused_or_comes_out_as_json() {
    let mut refused = 0;
    for mut random in seeds() {
        let whole = object_json(&mut random);
        let json = samples::damaged(&mut random, &whole);
        let is_json = |text: &str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        pointer(&json, "/spec/0/a");
        match skim(&json, Projection::default()) {
            Some(object) => assert!(is_json(&json) && is_json(&object.json()), "{json}"),
            None => refused += 1,
        }
    }
    assert!((500..1900).contains(&refused), "{refused} were refused");
}

#[test]
fn a_field_selector_is_refused_or_survives_printing() {
    let mut parsed = 0;
    for mut random in seeds() {
        let noise = ["a", ".", "=", "!", ",", "\\", " ", "é", r"\,", r"\=", r"\\", ",b.c!=", ",d=="];
        let text = format!("{}{}", ["", "a="][random.usize(..2)], samples::text(&mut random, &noise, 5));
        if let Ok(selector) = text.parse::<FieldSelector>() {
            assert_eq!(selector.to_string().parse().ok(), Some(selector), "{text}");
            parsed += 1;
        }
        let named: FieldSelector = FieldSelector::named(&text).to_string().parse().expect(&text);
        assert_eq!((named.name(), named.required().count()), (Some(&*text), 1));
    }
    assert!((300..1700).contains(&parsed), "{parsed} were selectors");
}
