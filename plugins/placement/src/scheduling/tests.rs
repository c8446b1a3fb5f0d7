use std::time::Duration;

use pintle_sdk::StringMap;
use pintle_sdk::k8s_openapi::jiff::Timestamp;
use pintle_sdk::serde_json::{Value, json};
use pintle_sdk::testing::object;

use super::member::Taint;
use super::*;

/// From words: a name, then `KEY=VALUE` labels, `!KEY=VALUE` taints, and `down` if it is not eligible.
fn member(text: &str) -> Member {
    let mut words = text.split(' ');
    let name = words.next().unwrap().into();
    let mut member = Member { name, labels: StringMap::new(), taints: Vec::new(), eligible: true };
    for word in words {
        match word.split_once('=') {
            None => member.eligible = false,
            Some((key, value)) => match key.strip_prefix('!') {
                Some(key) => {
                    member.taints.push(Taint { key: key.into(), value: value.into(), effect: "NoSchedule".into() })
                }
                None => drop(member.labels.insert(key.into(), value.into())),
            },
        }
    }
    member
}

/// The names picked, and `?` if they are too few. `earlier` has a `*` after those of an earlier policy.
fn picks(policy: &Value, members: &str, earlier: &str) -> String {
    let members: Vec<_> = members.split(", ").map(member).collect();
    let earlier = earlier.split_whitespace().map(|name| match name.strip_suffix('*') {
        Some(name) => (name, PickedBy::AnEarlierPolicy),
        None => (name, PickedBy::ThisPolicy),
    });
    let decision = Policy::parse(policy).unwrap().decide(&members, &earlier.collect());
    decision.members.into_iter().chain(decision.shortfall.map(|_| "?".into())).collect()
}

fn term(label: &str) -> Value {
    let (key, value) = label.split_once('=').unwrap();
    json!({"labelSelector": {"matchLabels": {key: value}}})
}

fn requiring(terms: &[Value]) -> Value {
    let required = json!({ "clusterSelectorTerms": terms });
    json!({"affinity": {"clusterAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
}

fn fixed(names: &[&str]) -> Value {
    json!({"placementType": "PickFixed", "clusterNames": names})
}

fn pick_n(number: usize, weights: &[(i32, &str)], spread: &[Value]) -> Value {
    let preferred: Vec<_> =
        weights.iter().map(|(weight, it)| json!({"weight": weight, "preference": term(it)})).collect();
    json!({
        "placementType": "PickN",
        "numberOfClusters": number,
        "affinity": {"clusterAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}},
        "topologySpreadConstraints": spread,
    })
}

#[test]
fn each_policy_picks_what_it_says() {
    let tolerating = |toleration: Value| json!({ "tolerations": [toleration] });
    let tainted = "a, b !gpu=yes, c !gpu=no, d !gpu=yes !old=yes";
    let zones = |when: &str, skew: u32| [json!({"topologyKey": "z", "maxSkew": skew, "whenUnsatisfiable": when})];
    let (strict, loose) = (zones("DoNotSchedule", 1), zones("ScheduleAnyway", 1));
    let lopsided = "a z=1, b z=2, c z=2, d z=2, e z=2";
    for (policy, members, expected) in [
        (Value::Null, "a, b down, c", "ac"),
        (json!({}), "a down", ""),
        (requiring(&[term("env=prod"), term("env=test")]), "a env=prod, b env=dev, c env=test, d", "ac"),
        (json!({}), tainted, "a"),
        (tolerating(json!({"key": "gpu", "value": "yes"})), tainted, "ab"),
        (tolerating(json!({"key": "gpu", "operator": "Exists", "effect": "NoSchedule"})), tainted, "abc"),
        (tolerating(json!({"key": "gpu", "operator": "Exists", "effect": "NoExecute"})), tainted, "a"),
        (tolerating(json!({"operator": "Exists"})), tainted, "abcd"),
        (fixed(&["b", "d"]), tainted, "bd"),
        (fixed(&["a", "b", "x"]), "a, b down, c", "a?"),
        (pick_n(0, &[], &[]), "a", ""),
        (pick_n(2, &[], &[]), "a, b, c, d down, e !gpu=yes", "bc"),
        (pick_n(3, &[], &[]), "a, b", "ab?"),
        (pick_n(1, &[(10, "x=1"), (10, "y=1"), (15, "w=1")], &[]), "a x=1 y=1, b w=1, c", "a"),
        (pick_n(1, &[(-5, "x=1")], &[]), "a, b x=1", "a"),
        (pick_n(2, &[(100, "z=2")], &strict), lopsided, "ae"),
        (pick_n(2, &[(100, "z=2")], &zones("DoNotSchedule", 3)), lopsided, "ae"),
        (pick_n(5, &[], &strict), lopsided, "ade?"),
        (pick_n(5, &[], &[json!({"topologyKey": "z"})]), lopsided, "ade?"),
        (pick_n(5, &[], &zones("DoNotSchedule", 2)), lopsided, "acde?"),
        (pick_n(5, &[], &loose), lopsided, "abcde"),
        (pick_n(3, &[], &strict), "a z=1, b z=1, c z=1, d z=2 down", "abc"),
        (pick_n(3, &[], &strict), "a, b z=1, c z=2", "abc"),
    ] {
        assert_eq!(picks(&policy, members, ""), expected, "{policy} among {members}");
    }
}

#[test]
fn a_decision_sticks_until_the_policy_changes_or_the_member_leaves() {
    let (prod, best) = (requiring(&[term("env=prod")]), |number| pick_n(number, &[(1, "best=1")], &[]));
    for (claim, policy, members, earlier, expected) in [
        ("labels, taints and health do not undo it", &prod, "a, b !x=y, c down", "a b c", "abc"),
        ("a better member does not", &best(1), "a, b best=1", "a", "a"),
        ("scaling up keeps it", &best(2), "a, b best=1, c", "a", "ab"),
        ("scaling down keeps the best of it", &best(1), "a best=1, b, c best=1", "a b", "a"),
        ("scaling down drops one that is out of reach first", &best(1), "a, c down", "a c", "a"),
        ("one that left is replaced", &best(1), "b", "a", "b"),
        ("a new policy drops what it does not fit", &prod, "a, b env=prod", "a* b*", "b"),
        ("a new policy ranks anew", &best(1), "a, b best=1", "a*", "b"),
        ("a new policy keeps one that is out of reach", &fixed(&["a", "b"]), "a down, b", "a*", "ab"),
    ] {
        assert_eq!(picks(policy, members, earlier), expected, "{claim}");
    }
    let digest = |policy: &Value| Policy::parse(policy).unwrap().digest;
    assert_eq!(digest(&best(1)), digest(&best(2)));
    assert_ne!(digest(&best(1)), digest(&pick_n(1, &[], &[])));
}

#[test]
fn a_members_change_affects_only_the_policies_that_it_could_sway() {
    let (prod, spread) = (requiring(&[term("env=prod")]), pick_n(2, &[], &[json!({"topologyKey": "z"})]));
    for (policy, old, new, affected) in [
        (&prod, "a env=prod", "a env=prod team=x", false),
        (&prod, "a env=dev", "a env=prod", true),
        (&prod, "a env=prod down", "a env=prod", true),
        (&prod, "a env=dev down", "a env=dev", false),
        (&prod, "a env=prod !x=y", "a env=prod", true),
        (&prod, "", "a env=prod down", false),
        (&prod, "a env=dev", "", true),
        (&fixed(&["a"]), "a !x=y", "a env=prod", false),
        (&fixed(&["a"]), "b", "", false),
        (&spread, "a z=1", "a z=2", true),
    ] {
        let state = |text: &str| (!text.is_empty()).then(|| member(text));
        let found = Policy::parse(policy).unwrap().is_affected(state(old).as_ref(), state(new).as_ref());
        assert_eq!(found, affected, "{policy}: from {old:?} to {new:?}");
    }
}

#[test]
fn a_member_is_eligible_while_it_is_joined_healthy_and_heard() {
    let beat: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
    for (joined, healthy, silence, eligible) in [
        ("True", "True", 299, true),
        ("True", "True", 300, false),
        ("False", "True", 0, false),
        ("True", "Unknown", 0, false),
    ] {
        let status = json!({
            "conditions": [{"type": "Joined", "status": joined}, {"type": "Healthy", "status": healthy}],
            "agentStatus": [{"type": "MemberAgent", "lastReceivedHeartbeat": beat.to_string()}],
        });
        let stored =
            object(json!({"apiVersion": "v1", "kind": "MemberCluster", "metadata": {"name": "a"}, "status": status}));
        let member = Member::of(&stored, beat + Duration::from_secs(silence)).unwrap();
        assert_eq!(member.eligible, eligible, "{status} after {silence} s");
    }
}

#[test]
fn a_policy_that_cannot_be_followed_is_refused_with_its_cause() {
    let affinity = |affinity: Value| json!({"affinity": {"clusterAffinity": affinity}});
    let preferring = |term: Value| {
        let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]});
        json!({"placementType": "PickN", "numberOfClusters": 1, "affinity": {"clusterAffinity": preferred}})
    };
    for (policy, cause) in [
        (json!({"placementType": "PickSome"}), "PickSome"),
        (json!({"placementType": "PickN"}), "numberOfClusters"),
        (json!({"clusterNames": ["a"]}), "PickAll takes neither"),
        (fixed(&[]), "clusterNames"),
        (requiring(&[json!({"propertySelector": {}})]), "propertySelector"),
        (requiring(&[json!({"labelSelector": {"matchExpressions": [{"key": "a", "operator": "Near"}]}})]), "Near"),
        (json!({"tolerations": [{"operator": "Maybe"}]}), "Maybe"),
        (json!({"pickBy": "price"}), "pickBy"),
        (json!({"affinity": {"nodeAffinity": {}}}), "nodeAffinity"),
        (affinity(json!({"requiredDuringScheduling": {}})), "`requiredDuringScheduling`"),
        (affinity(json!({"requiredDuringSchedulingIgnoredDuringExecution": {"terms": []}})), "`terms`"),
        (affinity(json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"wait": 1}]})), "`wait`"),
        (requiring(&[json!({"labelSelector": {"matchLabel": {"env": "prod"}}})]), "`matchLabel`"),
        (json!({"tolerations": [{"name": "gpu", "operator": "Exists"}]}), "`name`"),
        (json!({"topologySpreadConstraints": [{"topologyKey": "z", "minDomains": 2}]}), "`minDomains`"),
        (preferring(json!({"propertySorter": {}})), "propertySorter"),
        (preferring(json!({"propertySelector": {}})), "propertySelector"),
    ] {
        let error = Policy::parse(&policy).err().expect("a refusal");
        assert!(error.is(INVALID) && error.message().contains(cause), "{policy}: {error}");
    }
}
