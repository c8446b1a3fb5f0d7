//! An agent deletes by order only.

use super::setup::*;
use crate::rig::*;

#[test]
fn a_deleted_work_member_namespace_or_crd_and_a_rebuilt_hub_remove_nothing() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (name, there, works) = (&shop.namespace, member.side_of(&shop), fleet.works_of(&member.name));
    let work = format!("{name}-work");
    set_map(&shop, "settings", "blue");
    fleet.place(&shop, json!({}));
    let uid = wait_for_map(&there, "settings", "blue");

    // The hub's host is down, so that the agent has time to do harm.
    let unattended = |harm: &dyn Fn()| {
        fleet.wait_for(name, "Available", "True");
        fleet.placement.kill();
        let before = member.agent.reconciles("member-agent");
        harm();
        eventually(|| assert!(member.agent.reconciles("member-agent") > before));
        member.agent.wait_until_idle("member-agent");
        fleet.placement.restart();
    };
    unattended(&|| drop(works.patch("Work", &work, json!({"spec": {"workload": {"manifests": []}}}))));
    round_trip(&shop, &there);
    unattended(&|| works.delete("Work", &work));
    round_trip(&shop, &there);
    // The hub makes the Work again so soon that a poll can miss its absence.
    let work_uid = || works.get("Work", &work)["metadata"]["uid"].take();
    let deleted = work_uid();
    fleet.delete("Namespace", &works.namespace);
    eventually(|| assert_ne!(work_uid(), deleted));
    round_trip(&shop, &there);

    let reinstall = |cluster: &Cluster, plugin: &str, plural: &str| {
        let crd = format!("{plural}.placement.kubernetes-fleet.io");
        cluster.delete(CRD, &crd);
        wait_until_gone(cluster, CRD, &crd);
        cluster.apply(plugin_dir(plugin).join(format!("crds/{plural}.yaml")));
    };
    reinstall(&fleet, "placement", "works");
    round_trip(&shop, &there);
    reinstall(&member, "member-agent", "appliedworks");
    round_trip(&shop, &there);
    reinstall(&fleet, "placement", "clusterresourceplacements");
    fleet.place(&shop, json!({}));
    round_trip(&shop, &there);

    // The new hub places the namespace before it has all that was in it.
    unattended(&|| {
        fleet.patch(CRP, name, json!({"metadata": {"finalizers": null}}));
        fleet.delete(CRP, name);
        works.delete("Work", &work);
        shop.delete("ConfigMap", "settings");
    });
    fleet.place(&shop, json!({}));
    round_trip(&shop, &there);
    set_map(&shop, "settings", "green");
    assert_eq!((wait_for_map(&there, "settings", "green"), member.deleted()), (uid, vec![]));
}

#[test]
fn the_open_orders_of_a_restored_work_and_of_a_second_hub_delete_nothing() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (there, works, work) =
        (member.side_of(&shop), fleet.works_of(&member.name), format!("{}-work", shop.namespace));
    ["settings", "spare"].iter().for_each(|name| set_map(&shop, name, "blue"));
    fleet.place(&shop, json!({}));
    fleet.wait_for(&shop.namespace, "Available", "True");
    let uid = wait_for_map(&there, "settings", "blue");

    member.agent.kill();
    shop.delete("ConfigMap", "settings");
    let (annotations, mut backup) = eventually(|| {
        let mut stored = works.get("Work", &work);
        assert_contains(stored["metadata"]["annotations"]["pintle.dev/delete"].to_string(), &["settings"]);
        (stored["metadata"]["annotations"].take(), stored)
    });
    fleet.placement.kill();
    let metadata = json!({"name": work, "labels": backup["metadata"]["labels"], "annotations": annotations});
    backup = json!({"kind": "Work", "metadata": metadata, "spec": backup["spec"]});
    works.delete("Work", &work);
    works.create(backup.clone());
    member.agent.restart();
    eventually(|| assert_eq!(condition(&works.get("Work", &work)["status"], "Applied")["status"], "True"));
    assert_eq!(member.deleted(), [""; 0]);

    // The second hub has a member and a Work of the same names, and the order is valid there.
    let staging = Cluster::named("fleet-member-2");
    for plural in ["works", "memberclusters"] {
        staging.apply(plugin_dir("placement").join(format!("crds/{plural}.yaml")));
    }
    let spec = fleet.get("MemberCluster", &member.name)["spec"].take();
    staging.apply(json!({"kind": "MemberCluster", "metadata": {"name": member.name}, "spec": spec}));
    staging.apply(json!({"kind": "Namespace", "metadata": {"name": works.namespace}}));
    let staged = staging.within(&works.namespace);
    let work_uid = staged.create(backup)["metadata"]["uid"].take();
    let order = json!({"work": work_uid, "objects": [["", "ConfigMap", shop.namespace, "settings"]]});
    staged.patch("Work", &work, json!({"metadata": {"annotations": {"pintle.dev/delete": order.to_string()}}}));
    let point_at = |kubeconfig: String| {
        member.agent.kill();
        std::fs::write(member.agent.dir().join("hub.kubeconfig"), kubeconfig).unwrap();
        member.agent.restart();
    };
    point_at(staging.kubeconfig(&staging.unrestricted_user()));
    eventually(|| {
        let pruned = condition(&staged.get("Work", &work)["status"], "Pruned");
        assert_contains(pruned["message"].to_string(), &["settings", "another hub"]);
    });
    assert_eq!((wait_for_map(&there, "settings", "blue"), member.deleted()), (uid, vec![]));

    // Back at the first hub, what the second one applied is the first one's to delete.
    point_at(member.hub_link.kubeconfig(&member.identity));
    fleet.placement.restart();
    round_trip(&shop, &there);
    shop.delete("ConfigMap", "spare");
    wait_until_gone(&there, "ConfigMap", "spare");
    assert_eq!(member.deleted(), ["spare"]);
}

#[test]
fn a_deleted_placement_waits_for_no_agent_and_its_namespace_waits_for_the_members_own_objects() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let (name, there, works) = (&shop.namespace, member.side_of(&shop), fleet.works_of(&member.name));
    set_map(&shop, "settings", "blue");
    fleet.place(&shop, json!({}));
    fleet.wait_for(name, "Available", "True");
    there.apply(CLAIM);

    member.agent.kill();
    fleet.delete(CRP, name);
    wait_until_gone(&fleet, CRP, name);
    member.agent.restart();
    eventually(|| {
        let pruned = condition(&works.get("Work", &format!("{name}-work"))["status"], "Pruned");
        assert_contains(pruned["message"].clone(), &[&format!("PersistentVolumeClaim {name}/ledger")]);
    });
    assert_eq!(member.deleted(), ["settings"]);

    there.patch("PersistentVolumeClaim", "ledger", json!({"metadata": {"finalizers": null}}));
    there.delete("PersistentVolumeClaim", "ledger");
    wait_until_gone(&works, "Work", &format!("{name}-work"));
    assert_eq!(member.deleted(), ["settings", name]);
}

#[test]
fn a_crd_stays_while_the_member_has_objects_of_its_own_and_the_placement_names_them() {
    let fleet = Fleet::start();
    let (member, name) = (fleet.join(0), unique("kinds"));
    let (crd, gadget) = (format!("gadgets.{name}.example.com"), format!("Gadget.{name}.example.com"));
    let selecting = |crd: &str| json!([{"group": "apiextensions.k8s.io", "version": "v1", "kind": CRD, "name": crd}]);
    fleet.apply(Api::crd(&format!("{name}.example.com"), "Gadget", Scope::Cluster));
    fleet.place_as(&name, selecting(&crd), json!({}));
    fleet.wait_for(&name, "Available", "True");
    member.apply(json!({"kind": gadget, "metadata": {"name": "own"}}));

    fleet.place_as(&name, selecting("none"), json!({}));
    let pruned = condition(&fleet.wait_for(&name, "Pruned", "False"), &format!("{CRP}Pruned"));
    assert_contains(pruned["message"].clone(), &[&member.name, &format!("{gadget} own")]);
    assert_eq!(member.deleted(), [""; 0]);
    member.delete(&gadget, "own");
    wait_until_gone(&member, CRD, &crd);
    fleet.delete(CRD, &crd);
}
