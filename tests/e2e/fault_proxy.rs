//! The fault proxy does what it says. Otherwise the tests that rely on it would pass for nothing.

use std::{
    thread,
    time::{Duration, Instant},
};

use reqwest::Method;

use crate::rig::*;

/// A namespace, directly and through a proxy.
fn setup() -> (Api, Proxy, Api) {
    let cluster = Cluster::shared();
    let (direct, proxy) = (cluster.new_namespace(), Proxy::to(&cluster));
    let proxied = direct.through(&proxy);
    (direct, proxy, proxied)
}

fn config_map(name: &str) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": name}})
}

#[test]
fn a_cut_or_refused_request_never_arrives_and_others_do() {
    let (direct, proxy, proxied) = setup();
    proxy.cut("PATCH /cut");
    proxy.answer("/refused", 429);

    assert_eq!(proxied.try_apply(config_map("cut")).unwrap_err()["code"], 0);
    let refusal = proxied.try_apply(config_map("refused")).unwrap_err();
    assert_eq!(refusal["reason"], "TooManyRequests");
    proxied.apply(config_map("other"));
    assert_eq!(direct.names("ConfigMap"), ["other"]);

    proxy.heal();
    proxied.apply(config_map("cut"));
}

#[test]
fn a_cut_answer_leaves_the_write_done() {
    let (direct, proxy, proxied) = setup();
    proxy.cut_after("PATCH", 20);
    assert_eq!(proxied.try_apply(config_map("a")).unwrap_err()["code"], 0);
    assert!(direct.exists("ConfigMap", "a"));
}

#[test]
fn a_cut_ends_a_watch_that_is_under_way() {
    let (_, proxy, proxied) = setup();
    let path = proxied.path("ConfigMap", "") + "?watch=true";
    let watch = thread::spawn(move || proxied.request(Method::GET, &path, None));
    eventually(|| assert_eq!(proxy.requests("watch=true").len(), 1));
    proxy.cut("watch=true");
    let error = watch.join().unwrap().unwrap_err().to_string();
    assert!(!error.contains("TimedOut"), "{error}");
}

#[test]
fn a_frozen_request_waits_while_new_ones_are_spared() {
    let (direct, proxy, proxied) = setup();
    proxy.freeze("");
    thread::scope(|scope| {
        scope.spawn(|| proxied.apply(config_map("frozen")));
        eventually(|| assert_eq!(proxy.requests("frozen").len(), 1));
        proxy.spare_new_requests();
        proxied.apply(config_map("new"));
        assert_eq!(direct.names("ConfigMap"), ["new"]);
        proxy.heal();
    });
    assert!(direct.exists("ConfigMap", "frozen"));
}

#[test]
fn a_delayed_answer_comes_late() {
    let (_, proxy, proxied) = setup();
    let (start, delay) = (Instant::now(), Duration::from_millis(500));
    proxy.delay("configmaps", delay);
    proxied.list("ConfigMap");
    assert!(start.elapsed() >= delay);
}
