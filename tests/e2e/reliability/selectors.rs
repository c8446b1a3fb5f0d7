//! Seeded selectors, well-formed or not, put to the host's parser, the SDK's and the API server's.

use std::collections::BTreeMap;

use fastrand::Rng;
use pintle_core::{FieldSelector, LabelSelector};
use pintle_sdk::Selector;
use reqwest::Method;

use crate::rig::*;

type Labels = BTreeMap<String, String>;

const KEYS: [&str; 3] = ["a", "in", "x.io/b"];
const VALUES: [&str; 5] = ["", "1", "02", "in", "v-1"];

fn pick(random: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[random.usize(..choices.len())]
}

fn labels(random: &mut Rng) -> Labels {
    let some = |key: &str| random.bool().then(|| (key.into(), pick(random, &VALUES).into()));
    KEYS.into_iter().filter_map(some).collect()
}

/// Half of them have a slip of the hand somewhere.
fn label_selector(random: &mut Rng) -> String {
    let forms = ["K", "!K", "K=V", "K==V", "K!=V", "K_in(V)", "K_in(V,V)", "K_notin(V,V,V)", "K>V", "K<V"];
    let slips = ["", ",", "(", ")", "=", "!", "<", "-", "+", "/", ".", "A", "é", " ", "\t", "\u{a0}", " in "];
    let shape = (0..random.usize(..3)).map(|_| pick(random, &forms)).collect::<Vec<_>>().join(",");
    let mut words = Vec::new();
    for symbol in shape.split_inclusive(|c| "KV_(),".contains(c)) {
        let word = symbol.replace('K', pick(random, &KEYS)).replace('V', pick(random, &VALUES)).replace('_', " ");
        words.extend([word, pick(random, &["", "", "", " "]).into()]);
    }
    let mut text: Vec<char> = words.concat().chars().collect();
    if random.bool() {
        let at = random.usize(..=text.len());
        text.splice(at..text.len().min(at + random.usize(..2)), pick(random, &slips).chars());
    }
    text.into_iter().collect()
}

fn host_matches(selector: &LabelSelector, labels: &Labels) -> bool {
    selector.matches(|key| labels.get(key).map(String::as_str))
}

/// The names of the Roles that the server selects, unless it refuses the selector.
fn ask(api: &Api, parameter: &str, selector: &str) -> Option<Vec<String>> {
    let query = form_urlencoded::Serializer::new(String::new()).append_pair(parameter, selector).finish();
    let list = api.request(Method::GET, &format!("{}?{query}", api.path("Role", "")), None);
    let list = list.inspect_err(|status| assert_eq!(status["code"], 400, "{status}")).ok()?;
    Some(list["items"].as_array()?.iter().map(|item| item["metadata"]["name"].as_str().unwrap().into()).collect())
}

#[test]
fn the_host_and_the_sdk_read_any_label_selector_alike_and_print_what_both_read_back() {
    let mut valid = 0;
    for mut random in (0..10_000).map(Rng::with_seed) {
        let text = label_selector(&mut random);
        let (host, sdk) = match (text.parse::<LabelSelector>(), Selector::parse(&text)) {
            (Ok(host), Ok(sdk)) => (host, sdk),
            (Err(_), Err(_)) => continue,
            (host, sdk) => panic!("{text:?}: {host:?}, but {sdk:?}"),
        };
        valid += 1;
        for printed in [host.to_string(), sdk.to_string()] {
            assert_eq!(printed.parse().ok().as_ref(), Some(&host), "{text:?}");
        }
        assert_eq!(Selector::parse(&sdk.to_string()).ok().as_ref(), Some(&sdk), "{text:?}");
        for labels in (0..5).map(|_| labels(&mut random)) {
            assert_eq!(host_matches(&host, &labels), sdk.matches(&labels), "{text:?} on {labels:?}");
        }
    }
    assert!((3000..8000).contains(&valid), "{valid} were valid");
}

#[test]
fn a_label_selector_means_to_the_host_what_it_does_to_the_api_server() {
    let (api, mut random) = (Cluster::shared().new_namespace(), Rng::with_seed(0));
    let roles: Vec<_> = (10..30).map(|n| (format!("r{n}"), labels(&mut random))).collect();
    for (name, labels) in &roles {
        api.apply(json!({"kind": "Role", "metadata": {"name": name, "labels": labels}}));
    }
    let edges = ["a>-1", "a>+1", "a in ()", "a in (,)", "a\u{a0}=1", "a=1\n"].map(String::from);
    let mut differences = Vec::new();
    for text in (0..1000).map(|_| label_selector(&mut random)).chain(edges) {
        let parsed = text.parse::<LabelSelector>().ok();
        let ours = parsed.as_ref().map(|selector| {
            roles.iter().filter(|(_, labels)| host_matches(selector, labels)).map(|(name, _)| name.clone()).collect()
        });
        // The host may be the more lenient, since it sends the server only what it prints.
        let printed = parsed.map(|selector| ask(&api, "labelSelector", &selector.to_string()));
        let theirs = ask(&api, "labelSelector", &text);
        if (theirs.is_some() && theirs != ours) || printed.as_ref().is_some_and(|printed| *printed != ours) {
            differences.push(format!("{text:?}: {ours:?}, but {theirs:?}, and printed {printed:?}"));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn a_field_selector_means_to_the_host_what_it_does_to_the_api_server() {
    let (api, mut random) = (Cluster::shared().new_namespace(), Rng::with_seed(0));
    let names = ["!", ",", "=", "\\", "a", "a,"];
    for name in names {
        api.create(json!({"kind": "Role", "metadata": {"name": name}}));
    }
    for _ in 0..400 {
        let term = |random: &mut Rng| {
            let value = [(); 2].map(|()| pick(random, &["", "", "", "a", "!", r"\,", r"\=", r"\\", ",", "=", "\\"]));
            // The server passes over a term that is only an operator, which the host refuses.
            let value = value.concat().replace(",=", "");
            format!("metadata.name{}{value}", pick(random, &["=", "==", "!=", "!="]))
        };
        let text = (0..random.usize(1..3)).map(|_| term(&mut random)).collect::<Vec<_>>().join(",");
        let ours = text.parse::<FieldSelector>().ok().map(|selector| {
            names.into_iter().filter(|name| selector.matches(|_| (*name).into())).map(String::from).collect()
        });
        assert_eq!(ours, ask(&api, "fieldSelector", &text), "{text:?}");
    }
}
