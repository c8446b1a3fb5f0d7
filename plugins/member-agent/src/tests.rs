//! Faults at moments that a real server cannot be made to pick.

use std::cell::Cell;

use pintle_sdk::serde_json::{Value, json};
use pintle_sdk::testing::{TestCluster, TestController};

use super::*;

fn agent() -> (TestCluster, TestController) {
    let cluster = TestCluster::new();
    let agent = cluster.load(member_agent, json!({"memberName": "east"})).unwrap();
    (cluster, agent)
}

fn map(value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "map"}, "data": {"k": value}})
}

fn map_key() -> Key {
    work::key_of(&map(""))
}

fn put_work(cluster: &TestCluster, name: &str, manifests: &[Value]) -> Key {
    let spec = json!({"workload": {"manifests": manifests}});
    cluster.put_in(HUB, Dynamic::new(&work::kind(), "fleet-member-east", name).with("spec", spec))
}

/// Why the first manifest is applied or not.
fn reason(cluster: &TestCluster, work: &Key) -> String {
    Condition::find(&cluster.get(work)["status"]["manifestConditions"][0], work::APPLIED).unwrap().reason
}

#[test]
fn a_moved_object_survives_a_cache_that_sees_it_leave_and_not_arrive() {
    let (cluster, agent) = agent();
    let from = put_work(&cluster, "from", &[map("1")]);
    agent.settle().unwrap();
    let uid = cluster.get(&map_key())["metadata"]["uid"].take();

    put_work(&cluster, "from", &[]);
    cluster.freeze_cache();
    let to = put_work(&cluster, "to", &[map("2")]);
    agent.reconcile(&from).unwrap();
    cluster.thaw_cache();
    agent.settle().unwrap();
    let moved = cluster.get(&map_key());
    assert_eq!((&moved["metadata"]["uid"], &moved["data"]["k"]), (&uid, &json!("2")));

    cluster.delete(&to);
    agent.reconcile(&to).unwrap();
    assert_eq!(cluster.get(&map_key()), Value::Null);
}

#[test]
fn nothing_is_pruned_unless_the_hub_answers() {
    let (cluster, agent) = agent();
    let work = put_work(&cluster, "work", &[map("1")]);
    agent.settle().unwrap();
    cluster.delete(&work);
    cluster.intercept(|_, request| match request.key.cluster == HUB && !request.cached {
        true => Err(Error::new("Unreachable", "cut")),
        false => Ok(()),
    });
    assert!(agent.reconcile(&work).unwrap_err().is("Unreachable"));
    assert_eq!(cluster.get(&map_key())["data"]["k"], "1");
}

#[test]
fn nothing_is_left_behind_wherever_the_agent_is_killed() {
    for requests in 0.. {
        let (cluster, agent) = agent();
        let work = put_work(&cluster, "work", &[map("1")]);
        let sent = Cell::new(0);
        cluster.intercept(move |_, _| match sent.replace(sent.get() + 1) < requests {
            true => Ok(()),
            false => Err(Error::new("Killed", "killed")),
        });
        let finished = agent.reconcile(&work).is_ok();

        cluster.intercept(|_, _| Ok(()));
        cluster.delete(&work);
        agent.reconcile(&work).unwrap();
        assert_eq!(cluster.keys(&Kind::any()), [], "killed after {requests} requests");
        if finished {
            break;
        }
    }
}

#[test]
fn works_that_disagree_do_not_fight() {
    let (cluster, agent) = agent();
    let (first, second) = (put_work(&cluster, "first", &[map("1")]), put_work(&cluster, "second", &[map("2")]));
    agent.settle().unwrap();
    assert_eq!([reason(&cluster, &first), reason(&cluster, &second)], ["Applied", "ManifestConflict"]);

    put_work(&cluster, "first", &[map("2")]);
    agent.settle().unwrap();
    assert_eq!([reason(&cluster, &first), reason(&cluster, &second)], ["Applied", "Applied"]);
}

#[test]
fn a_namespace_and_a_crd_stay_while_another_work_has_objects_in_them() {
    let (cluster, agent) = agent();
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    let spec = json!({"group": "example.com", "names": {"kind": "Widget"}});
    let crd = json!(Dynamic::new(&fleet_api::crd_kind(), "", "widgets.example.com").with("spec", spec));
    let widget = json!(Dynamic::new(&Kind::new("example.com", "v1", "Widget"), "shop", "w"));
    let (frame, content) = (put_work(&cluster, "frame", &[namespace, crd]), put_work(&cluster, "content", &[widget]));
    agent.settle().unwrap();
    cluster.take_writes();

    cluster.delete(&frame);
    assert_eq!(agent.reconcile(&frame).unwrap(), STAY_SUBSCRIBED);
    assert_eq!(cluster.take_writes(), [""; 0]);

    cluster.delete(&content);
    agent.reconcile(&content).unwrap();
    agent.reconcile(&frame).unwrap();
    assert_eq!(cluster.keys(&Kind::any()), []);
}

#[test]
fn an_object_that_the_cache_has_yet_to_see_is_neither_overwritten_nor_pruned() {
    let (cluster, agent) = agent();
    let work = put_work(&cluster, "work", &[map("ours")]);
    cluster.freeze_cache();
    cluster.put(map("theirs"));
    assert!(agent.reconcile(&work).unwrap_err().is("Conflict"));

    cluster.thaw_cache();
    cluster.delete(&work);
    agent.reconcile(&work).unwrap();
    assert_eq!(cluster.get(&map_key())["data"]["k"], "theirs");
}

#[test]
fn a_bad_manifest_is_reported_and_holds_up_no_other() {
    for bad in
        [json!("text"), json!({"kind": "ConfigMap"}), json!({"apiVersion": "v1", "kind": "Secret", "metadata": 1})]
    {
        let (cluster, agent) = agent();
        let work = put_work(&cluster, "work", &[bad, map("1"), map("2")]);
        agent.settle().unwrap();
        assert_eq!(reason(&cluster, &work), "InvalidManifest");
        assert_eq!(cluster.get(&map_key())["data"]["k"], "1");
    }
}

#[test]
fn a_member_name_must_fit_in_a_namespaces() {
    for name in ["", "East", "east.example.com", &"e".repeat(51)] {
        let refusal = TestCluster::new().load(member_agent, json!({ "memberName": name })).err().expect("a refusal");
        assert!(refusal.message().contains("memberName"), "{refusal}");
    }
}
