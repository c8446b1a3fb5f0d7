//! What the operator lets each namespace have. The sums are tested in the runtime crate.

use std::fs;

use super::{
    team::{Landlord, NAME},
    *,
};

#[test]
fn beyond_a_cap_the_status_names_it_and_what_runs_goes_on() {
    let landlord =
        Landlord::new("{controllers: 2, workers: 4, memory: 512Mi, allowedHosts: ['https://*.example.com']}", &[]);
    let [team, other] = [(); 2].map(|()| landlord.team());
    team.run("allowedHosts: ['https://api.example.com']");
    for (changes, cap) in [
        ("workers: 5", "workers is 4"),
        ("limits: {memory: 1Gi}", "memory is 512Mi"),
        ("limits: {writesPerMinute: 5000}", "writesPerMinute is 1200"),
        ("allowedHosts: [vault.svc]", "allowedHosts"),
    ] {
        team.apply(NAME, changes);
        team.wait_for(NAME, "OverQuota", &[cap]);
    }
    assert_eq!(outcomes(&team.results_of("[list: {}]")), ["ok"]);

    team.apply("second", "");
    team.wait_for("second", "Running", &[]);
    team.apply("third", "");
    team.wait_for("third", "OverQuota", &["controllers is 2"]);
    other.run("workers: 4");
    team.delete("second");
    team.wait_for("third", "Running", &[]);
}

#[test]
fn a_lowered_cap_stops_what_no_longer_fits_until_it_is_mended() {
    let landlord = Landlord::new("{}", &[]);
    let (team, host) = (landlord.team(), &landlord.bench.host);
    team.run("workers: 8");
    fs::write(host.dir().join("tenants.yaml"), format!("namespaces: {{{}: {{workers: 2}}}}", team.api.namespace))
        .unwrap();
    host.restart();
    team.wait_for(NAME, "OverQuota", &["workers is 2"]);
    assert_eq!(host.controller(&team.id()), Value::Null);
    team.run("workers: 2");

    fs::write(host.dir().join("tenants.yaml"), "caps: {wokers: 2}").unwrap();
    assert_contains(run(&mut host.command()).failure(), &["tenants.yaml", "caps.wokers", "`workers`"]);
}

#[test]
fn a_component_beyond_the_cap_is_refused_from_either_source() {
    let registry = Registry::plain();
    let landlord = Landlord::new("{componentSize: 1Ki}", &[&registry.flag()]);
    let team = landlord.team();
    team.apply(NAME, "");
    team.wait_for(NAME, "OverQuota", &["componentSize, 1Ki"]);

    set_rights(&team.api, &["{apiGroups: [''], resources: [secrets], verbs: [get]}"]);
    let login = json!({".dockerconfigjson": registry.docker_config(Registry::PASSWORD)});
    team.api.apply(json!({"kind": "Secret", "metadata": {"name": "pull"}, "stringData": login}));
    let pinned = registry.push(&scripted(0), "web:v1").pinned;
    team.apply(NAME, &format!("reconciler: {{oci: '{pinned}', pullSecret: {{name: pull}}}}"));
    team.wait_for(NAME, "OverQuota", &["web", "componentSize, 1Ki"]);
}

#[test]
fn caches_beyond_the_cap_are_dropped_and_park_only_their_own_tenant() {
    let landlord = Landlord::new("{cacheBytes: 1500Ki}", &["--timer", "retry-cap=300ms"]);
    let ([team, other], host) = ([(); 2].map(|()| landlord.team()), &landlord.bench.host);
    let watch = |number| json!({"kind": {"kind": "ConfigMap"}, "labelSelector": format!("n={number}")});
    team.apply(NAME, &format!("config: {}", json!({"describe": {"watches": (0..50).map(watch).collect::<Value>()}})));
    team.wait_for(NAME, "OverQuota", &["50 more watch(es)", "cacheBytes"]);
    team.run("");
    other.run("");
    let names = ["a", "b", "c", "d"];
    for name in names {
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(600_000).collect();
        team.api.apply(json!({"kind": "Widget", "metadata": {"name": name}, "spec": {"noise": noise}}));
    }
    team.wait_for(NAME, "OverQuota", &["widgets", "cacheBytes, 1500Ki"]);
    let informers = host.status()["informers"].take();
    let is_its = |it: &&Value| it["resource"] == "widgets" && it["namespace"] == team.api.namespace;
    assert_eq!(informers.as_array().unwrap().iter().find(is_its).unwrap()["bytes"], 0);
    assert_eq!(outcomes(&other.results_of("[list: {}]")), ["ok"]);

    names.iter().for_each(|name| team.api.delete("Widget", name));
    team.wait_for(NAME, "Running", &[]);
    assert_eq!(team.results_of("[list: {}]")[0].as_array().unwrap().len(), 1);
}
