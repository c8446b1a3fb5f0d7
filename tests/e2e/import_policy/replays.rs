//! Recordings of the plugin.

use super::*;

#[test]
fn recordings_replay_with_stand_ins_for_the_credentials_that_a_template_decodes_and_copies() {
    let fleet = Fleet::with(Host::new, |spec| spec["predicates"] = json!([yaml(MUTE)]));
    fleet.apply_example("secrets");
    let (plugin, name) = (Component::plugin(PLUGIN), "default-edge");
    // Each is tried until the caches have what it needs.
    let record_until = |key: &str, kind| {
        eventually(|| {
            let recorded = fleet.host.record(&[PLUGIN, key]);
            assert!(fleet.exists(kind, name));
            recorded
        })
    };
    let policy = record_until(&format!("{POLICY}/secrets"), LIFECYCLE);
    let lifecycle = record_until(&format!("{LIFECYCLE}/{name}"), PEDIA);
    assert_eq!(fleet.get(PEDIA, name)["spec"]["apiserver"], "https://edge.example.com:6443");

    for (recorded, write) in [(policy, "api.apply"), (lifecycle, "api.create")] {
        let text = recorded.text();
        assert!(!text.contains("edge.example.com") && !text.contains(&encoded("not-a-real-token")), "{text}");
        recorded.assert_replays(&plugin, &[write, "api.patch"]);
    }
}
