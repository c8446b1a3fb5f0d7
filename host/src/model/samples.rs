//! Random objects and queries over a universe small enough that they often meet.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::{Object, Query};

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
    Object::sample(json!({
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
