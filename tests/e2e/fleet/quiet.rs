//! What must cause no work.

use super::setup::*;
use crate::rig::*;

/// All writes of both hosts in both clusters, but for heartbeats.
fn writes(fleet: &Fleet, member: &Member) -> Vec<String> {
    let on_hub = fleet.requests_by(&[&member.identity.name]).matching(|it| it.resource != "memberclusters/status");
    let all = [fleet.placement.requests(), member.agent.requests(), on_hub].map(Requests::writes);
    all.iter().flat_map(|requests| requests.iter().map(|it| format!("{} {}", it.verb, it.uri))).collect()
}

/// Waits for two more heartbeats, and for both controllers to have nothing in hand.
fn let_time_pass(fleet: &Fleet, member: &Member) {
    let heartbeats = || fleet.requests_by(&[&member.identity.name]).resource("memberclusters/status").len();
    let before = heartbeats();
    eventually(|| assert!(heartbeats() >= before + 2));
    member.agent.wait_until_idle("member-agent");
    fleet.placement.wait_until_idle("placement");
}

#[test]
fn among_200_placements_an_edit_reconciles_only_its_own_and_then_only_heartbeats_are_written() {
    let fleet = Fleet::start();
    let member = fleet.join(0);
    let namespaces: Vec<_> = (0..200).map(|_| fleet.new_namespace()).collect();
    for namespace in &namespaces {
        set_map(namespace, "settings", "blue");
        fleet.place(namespace, json!({}));
    }
    namespaces.iter().for_each(|namespace| drop(fleet.wait_for(&namespace.namespace, "Available", "True")));
    let_time_pass(&fleet, &member);

    let (edited, earlier, counted) =
        (&namespaces[77], fleet.reconciled().len(), fleet.placement.reconciles("placement"));
    set_map(edited, "settings", "green");
    wait_for_map(&member.side_of(edited), "settings", "green");
    fleet.wait_for(&edited.namespace, "Available", "True");
    let_time_pass(&fleet, &member);
    let mut reconciled = fleet.reconciled().split_off(earlier);
    reconciled.dedup();
    assert_eq!(reconciled, [edited.namespace.as_str()]);
    assert!(fleet.placement.reconciles("placement") - counted < 10);

    let converged = writes(&fleet, &member);
    let_time_pass(&fleet, &member);
    assert_eq!(writes(&fleet, &member), converged);
}

#[test]
fn heartbeats_status_changes_and_labels_that_no_policy_reads_wake_no_placement() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    shop.apply(DEPLOYMENT);
    shop.apply("{kind: Widget, metadata: {name: widget}}");
    fleet.place(&shop, json!({}));
    roll_out(&member.side_of(&shop));
    fleet.wait_for(&shop.namespace, "Available", "True");
    let_time_pass(&fleet, &member);
    let before = (fleet.reconciled(), writes(&fleet, &member));

    let stopped = r#"pintle_predicate_events_total{predicate="manifest-changed",verdict="rejected"}"#;
    let stopped = || fleet.placement.metrics().get(stopped).unwrap_or_default();
    let earlier = stopped();
    roll_out(&shop);
    shop.patch("Widget", "widget/status", json!({"status": {"phase": "Fine"}}));
    fleet.label("MemberCluster", &member.name, "team", "blue");
    eventually(|| assert!(stopped() >= earlier + 2.0));
    let_time_pass(&fleet, &member);
    assert_eq!((fleet.reconciled(), writes(&fleet, &member)), before);

    // Nor does a restart find anything to write.
    fleet.placement.restart();
    member.agent.restart();
    eventually(|| assert!(fleet.reconciled().contains(&shop.namespace)));
    member.agent.wait_until_ready("member-agent");
    let_time_pass(&fleet, &member);
    assert_eq!(writes(&fleet, &member), before.1);
}
