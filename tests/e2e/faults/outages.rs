//! Trouble that passes is no failure, and trouble that lasts is no reason to go on blindly.

use super::*;

const BUSY: &str = "steps: [requeueAfterMs: 20]";

fn wait_for_more_tries(proxy: &Proxy, pattern: &str) {
    let tries = proxy.requests(pattern).len();
    eventually(|| assert!(proxy.requests(pattern).len() >= tries + 3));
}

#[test]
fn a_429_or_a_short_outage_neither_parks_a_controller_nor_stalls_a_new_version() {
    let cluster = Cluster::named("controller-objects");
    cluster.apply(pintle(&["crd"]).success());
    let proxy = Proxy::to(&cluster);
    let host = Host::new(&cluster).through(&proxy).timer("retry-cap", "200ms").timer("watch-timeout", "1s");
    let bench = ObjectBench::with(host);
    bench.apply("");
    bench.ready();
    bench.widget("busy", BUSY);

    for harm in [|proxy: &Proxy| proxy.answer("widgets", 429), |proxy: &Proxy| proxy.cut("widgets")] {
        harm(&proxy);
        wait_for_more_tries(&proxy, "widgets");
        assert_contains(bench.host.informer("widgets")["error"].take(), &["widgets"]);
        bench.wait_for_reconciles("busy", bench.reconciles("busy").len() + 3);
        proxy.heal();
        bench.settle();
    }

    proxy.answer("configmaps", 429);
    bench.apply("watches: [{kind: Widget}, {kind: ConfigMap}]");
    wait_for_more_tries(&proxy, "configmaps");
    assert_eq!(bench.host.wait_for_problem(&bench.name, &["cannot list configmaps"])["reason"], "Syncing");
    eventually(|| assert_eq!(condition(&bench.object()["status"], "Reconciling")["status"], "True"));
    proxy.heal();
    bench.ready();
    for complaint in ["parked", "cannot run"] {
        assert_eq!(bench.host.log_lines(&[complaint]), [Value::Null; 0]);
    }
}

#[test]
fn a_cache_that_has_been_cut_off_for_long_answers_no_read_until_it_is_back() {
    let (bench, proxy) =
        behind_proxy(&Cluster::shared(), |host| host.timer("outage-grace", "1s").timer("request-timeout", "1h"));
    bench.load("");
    bench.config_map("source", "old");
    bench.reconciled(&bench.widget("reader", "steps: [get: {kind: ConfigMap, name: source}]"));

    // The watch is cut, its successor is refused, and the next request hangs for longer than the test lasts.
    proxy.freeze("configmaps limit=500");
    proxy.cut("configmaps watch=true");
    bench.config_map("source", "new");
    bench.wait_for(json!({"name": "reader", "results": [{"error": "NotSynced"}]}));
    proxy.heal();
    bench.wait_for(json!({"name": "reader", "results": [{"data": {"value": "new"}}]}));
}
