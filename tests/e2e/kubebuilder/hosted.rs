//! What the operator gains and gives up as a component.

use super::*;

/// One test, since a cluster and a host are dear.
#[test]
fn it_is_swapped_tried_as_a_canary_explained_and_suspended_and_a_swap_resets_its_memory() {
    let cluster = new_cluster();
    let (host, yard) = (new_host(&cluster, ""), Yard::new(&cluster));
    let load = |changes: &str| host.write_manifest(NAME, &manifest(changes)["spec"]);
    yard.wait_for_hooks();
    let names = Vec::from_iter((0..12).map(|number| format!("c{number}")));
    names.iter().for_each(|name| drop(yard.put(name, "")));
    names.iter().for_each(|name| drop(yard.full(name)));
    assert_eq!([yard.stick("c0", "red"), yard.stick("c0", "green")], ["1", "2"]);
    let namespace = &yard.0.namespace;
    assert_contains(host.ask(&["explain", "crate/c0", "-n", namespace]).success(), &[NAME, "reconciled"]);
    assert_contains(
        host.ask(&["record", NAME, &format!("Crate/{namespace}/c0")]).failure(),
        &["keeps state in memory"],
    );

    yard.put("leaky", "ending: never");
    host.wait_for_log(&["leaky", "a goroutine of example.com/depot/internal/controller"]);

    yard.put("leaky", "ending: terminal");
    let (lists, lease_holder) = (host.requests().resource("configmaps").verb("watch").len(), holder(&cluster));
    load("config: {args: [--prefix=one]}");
    names.iter().for_each(|name| yard.wait_for_text(&format!("{name}-0"), "one"));
    eventually(|| assert_eq!(yard.get("v1", "c0")["metadata"]["annotations"]["number"], "1"));
    assert_eq!((host.requests().resource("configmaps").verb("watch").len(), holder(&cluster)), (lists, lease_holder));

    let texts = || Vec::from_iter(yard.0.list("ConfigMap").iter().map(|slot| slot["data"]["text"].clone()));
    load("config: {args: [--prefix=two]}, canary: {percent: 50, duration: 1h}");
    eventually(|| assert!(texts().contains(&json!("two"))));
    eventually(|| assert_contains(host.controller(NAME).to_string(), &["each version has its own state in memory"]));
    // Each version still gets the events of its own keys.
    yard.secret("label", "!");
    names.iter().for_each(|name| drop(yard.put(name, "from: label")));
    eventually(|| assert!(texts().iter().all(|text| text == "one!" || text == "two!")));
    yard.secret("label", "?");
    eventually(|| assert!(texts().iter().all(|text| text == "one?" || text == "two?")));
    assert!(texts().contains(&json!("one?")) && texts().contains(&json!("two?")), "{:?}", texts());
    load("config: {args: [--prefix=two]}");
    eventually(|| assert_eq!(texts(), vec![json!("two?"); names.len()]));

    load("config: {args: [--prefix=two]}, suspend: true");
    eventually(|| assert_eq!(holder(&cluster), ""));
    yard.wait_for_hooks();
    load("config: {args: [--prefix=two]}");
    yard.secret("label", ".");
    yard.wait_for_text("c0-0", "two.");
    assert!(host.stop().success());
    assert_eq!(holder(&cluster), "");
}
