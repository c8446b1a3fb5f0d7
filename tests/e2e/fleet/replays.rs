//! Recordings of both plugins.

use super::setup::*;
use crate::rig::*;

#[test]
fn recordings_of_placement_and_of_the_agent_replay_and_hold_no_placed_secret() {
    let fleet = Fleet::start();
    let (member, shop) = (fleet.join(0), fleet.new_namespace());
    let name = &shop.namespace;
    shop.apply(json!({"kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": "open-sesame"}}));
    fleet.place(&shop, json!({}));
    fleet.wait_for(name, "Available", "True");

    let work = format!("Work/fleet-member-{}/{name}-work", member.name);
    for (host, plugin, key, call) in [
        (&fleet.placement, "placement", format!("{CRP}/{name}"), "cache.kinds"),
        (&fleet.placement, "placement", format!("MemberCluster/{}", member.name), "cache.list-objects"),
        (&member.agent, "member-agent", work, "cache.get"),
        (&member.agent, "member-agent", format!("MemberCluster/{}", member.name), "runtime.now"),
    ] {
        let recorded = host.record(&[plugin, &key]);
        assert!(!recorded.text().contains("b3Blbi1zZXNhbWU"), "{key}");
        recorded.assert_replays(&Component::plugin(plugin), &[call]);
    }
}
