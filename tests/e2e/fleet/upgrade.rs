//! A fleet that the first release set up. One member is upgraded before the hub, and one after it.

use super::setup::*;
use crate::rig::*;

const OBJECTS: [(&str, &str); 5] = [
    ("ConfigMap", "settings"),
    ("Deployment", "web"),
    ("Job", "migrate"),
    ("Job", "nightly-1"),
    ("PersistentVolumeClaim", "ledger"),
];

#[test]
fn a_released_fleet_upgrades_in_either_order_with_no_delete_on_any_member() {
    let fleet = Fleet::start_with(Build::Released);
    let members = [0, 1].map(|number| fleet.join_with(number, Build::Released));
    let ([early, late], shop, abandoned) = (&members, fleet.new_namespace(), fleet.new_namespace());
    let (name, sides) = (&shop.namespace, members.each_ref().map(|member| member.side_of(&shop)));
    let mut claim = yaml(CLAIM);
    claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bound-by-controller": "yes"});
    claim["spec"]["volumeName"] = json!("hub-disk");
    shop.apply(claim);
    shop.apply(DEPLOYMENT);
    shop.apply(job("migrate", "v1"));
    add_cron_job(&shop);
    [&shop, &abandoned].iter().for_each(|namespace| set_map(namespace, "settings", "blue"));
    fleet.place(&shop, json!({}));
    fleet.place_with(&abandoned, json!({"deleteStrategy": {"propagationPolicy": "Abandon"}}));
    [&shop, &abandoned].iter().for_each(|namespace| drop(fleet.wait_for(&namespace.namespace, "Applied", "True")));
    let uids =
        || sides.each_ref().map(|side| OBJECTS.map(|(kind, name)| side.get(kind, name)["metadata"]["uid"].take()));
    let before = uids();
    assert!(before.iter().flatten().all(Value::is_string));
    let assert_nothing_is_lost = || {
        sides.iter().for_each(|side| round_trip(&shop, side));
        assert_eq!((uids(), early.deleted(), late.deleted()), (before.clone(), vec![], vec![]));
    };
    // The CRDs come last, so that each plugin also runs with the released ones.
    let swap = |host: &Host, plugin: &str| {
        let mut spec =
            yaml(&std::fs::read_to_string(host.plugins().join(format!("{plugin}.yaml"))).unwrap())["spec"].take();
        let current = yaml(&std::fs::read_to_string(plugin_dir(plugin).join("controller.yaml")).unwrap());
        spec["grants"] = current["spec"]["grants"].clone();
        host.write_manifest(plugin, &spec);
        let component = Component::plugin(plugin).precompiled();
        host.write(&format!("{plugin}.wasm"), &component);
        host.wait_until_running(plugin, &component);
    };

    swap(&early.agent, "member-agent");
    assert_nothing_is_lost();

    swap(&fleet.placement, "placement");
    fleet.wait_for(&abandoned.namespace, "RolloutStarted", "True");
    fleet.delete(CRP, &abandoned.namespace);
    wait_until_gone(&fleet, CRP, &abandoned.namespace);
    assert_nothing_is_lost();

    swap(&late.agent, "member-agent");
    fleet.placement.install("placement", |_| {});
    for member in &members {
        install_agent(&member.agent, &member.name, Build::Current);
        wait_until_gone(&fleet.works_of(&member.name), "Work", &format!("{}-work", abandoned.namespace));
    }
    assert_nothing_is_lost();
    fleet.wait_for(name, "Applied", "True");

    // What the released agent placed is the new one's to delete.
    shop.delete("ConfigMap", "settings");
    sides.iter().for_each(|side| wait_until_gone(side, "ConfigMap", "settings"));
}
