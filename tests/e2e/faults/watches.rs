//! Watches that expire, freeze, are cut, and are refused.

use std::time::{Duration, Instant};

use reqwest::Method;

use super::*;

const WIDGET_WATCH: &str = "widgets watch=true";

/// So that a refusal of new watches soon has one to refuse.
fn with_short_watches(host: Host) -> Host {
    host.timer("watch-timeout", "1s")
}

#[test]
fn an_expired_watch_relists_and_tells_only_of_what_changed_in_the_gap() {
    let (bench, proxy) = behind_proxy(&Cluster::private(), |host| host);
    bench.load(OBSERVED);
    for name in ["unchanged", "edited", "deleted", "recreated"] {
        bench.reconciled(&bench.widget(name, "value: before"));
    }

    proxy.cut("");
    bench.widget("edited", "value: after");
    bench.api.delete("Widget", "deleted");
    bench.api.delete("Widget", "recreated");
    bench.widget("recreated", "value: after");
    bench.cluster.expire_watches();
    proxy.heal();
    // The first marker may come amid the list. The second comes after it.
    bench.settle();
    bench.settle();

    assert_eq!(bench.host.informer("widgets")["lists"], 2);
    assert_eq!(events_of(&bench, "edited"), ["create", "update"]);
    assert_eq!(events_of(&bench, "recreated"), ["create", "delete", "create"]);
    bench.wait_for(
        json!({"event": "delete", "name": "deleted", "finalStateUnknown": true, "object": {"value": "before"}}),
    );
    assert_eq!(bench.reconciles("deleted")[1]["exists"], false);
    assert_eq!(bench.reconciles("unchanged").len(), 1);
}

#[test]
fn a_new_uid_under_an_old_name_starts_its_back_off_afresh() {
    let bench = Bench::with(Host::new(&Cluster::shared()).timer("backoff-base", "1h").timer("backoff-cap", "100h"));
    bench.load("config: {onReconcile: [{fail: {message: always}}]}");
    let delay_after = |change: Value| {
        bench.reconciled(&change);
        bench.settle();
        bench.host.log_lines(&["reconcile failed", r#""name":"w""#]).pop().unwrap()["retryIn"].take()
    };

    assert_eq!(delay_after(bench.widget("w", "value: 1")), "3600s");
    assert_eq!(delay_after(bench.widget("w", "value: 2")), "7200s");
    bench.api.delete("Widget", "w");
    bench.settle();
    assert_eq!(delay_after(bench.widget("w", "value: 3")), "3600s");
}

#[test]
fn a_frozen_watch_shows_in_the_metrics_and_is_replaced() {
    let impatient =
        |host: Host| host.timer("watch-timeout", "1s").timer("watch-grace", "1s").timer("request-timeout", "5s");
    let (bench, proxy) = behind_proxy(&Cluster::shared(), impatient);
    bench.load("");
    bench.settle();

    proxy.freeze("widgets");
    let requests = proxy.requests("widgets").len();
    let widget = bench.widget("w", "value: 1");
    eventually(|| {
        assert!(bench.host.metrics().value(r#"pintle_informer_seconds_since_contact{resource="widgets"}"#) > 3.0);
        assert!(proxy.requests("widgets").len() > requests, "the host has given up on the silent connection");
    });
    assert!(bench.reconciles("w").is_empty());

    proxy.spare_new_requests();
    bench.reconciled(&widget);
}

#[test]
fn a_list_that_breaks_off_neither_syncs_nor_deletes() {
    const SECOND_PAGE: &str = "configmaps continue=";
    let (bench, proxy) = behind_proxy(&Cluster::shared(), with_short_watches);
    in_parallel(520, |n| bench.config_map(&format!("c{n}"), ""));
    let wait_for_two_more_tries = || {
        let tries = proxy.requests(SECOND_PAGE).len();
        eventually(|| assert!(proxy.requests(SECOND_PAGE).len() >= tries + 2));
    };

    let spec =
        "{watches: [{kind: Widget}, {kind: ConfigMap, predicates: [{callback: observe}], route: {to: owner-label}}]}";
    proxy.answer(SECOND_PAGE, 410);
    bench.write(spec);
    wait_for_two_more_tries();
    assert_eq!(bench.host.controller(SCRIPTED)["ready"], false);
    assert_eq!(bench.host.informer("configmaps")["objects"], 0);
    proxy.heal();
    bench.host.wait_until_ready(SCRIPTED);
    eventually(|| assert_eq!(events_of(&bench, "c99"), ["create"]));

    // Now the same in a second list, when there is something to lose.
    proxy.cut_after(SECOND_PAGE, 300);
    proxy.answer("configmaps watch=true", 410);
    wait_for_two_more_tries();
    assert_eq!(bench.host.informer("configmaps")["objects"], 520);
    proxy.heal();
    bench.settle_config_maps();
    assert_eq!(bench.reports(json!({"event": "delete"})), [Value::Null; 0]);
}

#[test]
fn a_refused_watch_is_judged_by_its_status_and_waits_out_retry_after() {
    let (bench, proxy) = behind_proxy(&Cluster::shared(), with_short_watches);
    bench.load(OBSERVED);
    bench.reconciled(&bench.widget("w", "value: 1"));

    for (code, relists) in [(429, false), (404, true), (500, true), (410, true)] {
        let lists = bench.host.informer("widgets")["lists"].take();
        proxy.answer(WIDGET_WATCH, code);
        let (start, tries) = (Instant::now(), proxy.requests(WIDGET_WATCH).len());
        eventually(|| assert!(proxy.requests(WIDGET_WATCH).len() >= tries + 3));
        // The back-off alone would have been at most 200 ms each time.
        assert!(start.elapsed() >= Duration::from_secs(2), "{code}");
        proxy.heal();
        bench.settle();
        assert_eq!(bench.host.informer("widgets")["lists"] != lists, relists, "{code}");
    }
    assert_eq!(events_of(&bench, "w"), ["create"]);
}

#[test]
fn a_forbidden_list_backs_off_is_named_in_the_status_and_recovers() {
    let cluster = Cluster::shared();
    let user = cluster.user_without_rights();
    let bench = Bench::with(Host::as_user(&cluster, user.clone()).timer("retry-cap", "800ms"));
    let widget = bench.widget("w", "value: 1");
    bench.write("");

    assert_eq!(bench.host.wait_for_problem(SCRIPTED, &["cannot list widgets.example.com"])["reason"], "HostForbidden");
    // Without the cap, the tenth try would come after more than a minute.
    let tries = eventually(|| {
        let tries = bench.host.requests().verb("list").resource("widgets");
        assert!(tries.len() >= 10);
        tries
    });
    let times: Vec<k8s_openapi::jiff::Timestamp> =
        tries.iter().map(|request| request.received.parse().unwrap()).collect();
    for (pair, nominal) in times.windows(2).zip([200, 400, 800, 800, 800]) {
        let pause = pair[1].duration_since(pair[0]).as_millis();
        assert!(pause >= nominal * 3 / 4, "{pause} ms, where jitter may take a quarter off {nominal} ms");
    }

    cluster.allow(&user, json!([{"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["list", "watch"]}]));
    bench.reconciled(&widget);
    bench.host.wait_until_ready(SCRIPTED);
}

#[test]
fn an_object_nested_too_deep_for_its_guest_fails_alone_and_still_exists() {
    let bench = Bench::with(Host::new(&Cluster::private()));
    let nested = (0..200).fold(json!(1), |inner, _| json!({"in": inner}));
    let deep = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "deep"}, "spec": {"nest": nested}});
    bench.api.request(Method::POST, &bench.api.path("Widget", ""), Some(&deep)).unwrap();
    let lister = bench.widget("lister", "steps: [{list: {}}]");
    bench.load("");

    assert_eq!(bench.reconciled(&lister)["results"], json!([["deep", "lister"]]));
    let status = eventually(|| {
        let status = bench.host.controller(SCRIPTED);
        assert_eq!(status["failing"], 1);
        status
    });
    assert_eq!(status["ready"], true);
    assert_contains(status["lastError"].clone(), &["/deep"]);
}

#[test]
fn watches_that_open_and_end_at_once_again_and_again_lead_to_a_list() {
    let (bench, proxy) = behind_proxy(&Cluster::shared(), with_short_watches);
    bench.load("");
    proxy.answer(WIDGET_WATCH, 200);
    let watches = proxy.requests(WIDGET_WATCH).len();
    eventually(|| assert!(proxy.requests(WIDGET_WATCH).len() > watches));
    bench.settle();
    bench.settle();
    assert!(bench.host.informer("widgets")["lists"].as_u64() > Some(1));
}
