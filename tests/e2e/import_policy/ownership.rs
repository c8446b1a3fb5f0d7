//! Orphaning deletes and restores.

use super::*;

fn orphan(fleet: &Fleet, kind: &str, name: &str) {
    let path = fleet.path(kind, name) + "?propagationPolicy=Orphan";
    fleet.request(Method::DELETE, &path, None).unwrap();
}

#[test]
fn an_orphaning_delete_of_a_policy_or_a_lifecycle_releases_what_it_owned() {
    let fleet = Fleet::new();
    fleet.source("edge");
    fleet.source("probe");
    fleet.policy("p", "{}");
    let imported = fleet.wait_for_import("p-edge");
    // The garbage collector orphans only what it has learnt of, which this shows.
    fleet.wait_for_import("p-probe");
    fleet.delete("Widget", "probe");
    fleet.wait_for_only(&["p-edge"]);

    orphan(&fleet, POLICY, "p");
    eventually(|| {
        assert!(!fleet.exists(POLICY, "p"));
        assert_eq!(fleet.get(LIFECYCLE, "p-edge")["metadata"]["labels"]["pintle.dev/owner"], Value::Null);
    });
    fleet.secret("edge", json!({"token": "second"}));
    fleet.wait_for_token("p-edge", "second");

    orphan(&fleet, LIFECYCLE, "p-edge");
    eventually(|| {
        assert!(!fleet.exists(LIFECYCLE, "p-edge"));
        assert_eq!(fleet.get(PEDIA, "p-edge")["metadata"]["annotations"], Value::Null);
    });
    fleet.host.wait_until_idle(PLUGIN);
    assert!(fleet.host.requests().verb("delete").named("p-edge").is_empty());
    assert_eq!(uid(&fleet.get(PEDIA, "p-edge")), uid(&imported));
}

#[test]
fn a_restore_that_brings_the_source_back_last_is_taken_up_with_no_delete() {
    let fleet = Fleet::new();
    fleet.source("edge");
    fleet.policy("p", "{}");
    fleet.wait_for_import("p-edge");
    fleet.host.stop();
    let backup = [(PEDIA, "p-edge"), (LIFECYCLE, "p-edge"), (POLICY, "p"), ("Widget", "edge")].map(|(kind, name)| {
        let object = fleet.get(kind, name);
        fleet.delete(kind, name);
        let [labels, annotations] = ["labels", "annotations"].map(|field| &object["metadata"][field]);
        let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
        json!({"kind": kind, "metadata": metadata, "spec": object["spec"]})
    });

    let [pedia_cluster, lifecycle, policy, source] = backup;
    fleet.host.restart();
    let [pedia_cluster, lifecycle] = [pedia_cluster, lifecycle].map(|object| fleet.create(object));
    fleet.wait_for(LIFECYCLE, "p-edge", "Updating", "SourceResourceNotFound");
    let policy = fleet.create(policy);
    fleet.wait_for(POLICY, "p", "Reconciling", "Success");
    fleet.create(source);

    for (kind, restored, owner) in [(PEDIA, &pedia_cluster, &lifecycle), (LIFECYCLE, &lifecycle, &policy)] {
        eventually(|| {
            let object = fleet.get(kind, "p-edge");
            assert_eq!([uid(&object), &object["metadata"]["ownerReferences"][0]["uid"]], [uid(restored), uid(owner)]);
        });
    }
    fleet.secret("edge", json!({"token": "second"}));
    fleet.wait_for_token("p-edge", "second");
    fleet.assert_nothing_was_deleted();
}
