//! The chart's dashboard and alerts, on a real Prometheus that scrapes a real host.

use std::{collections::BTreeSet, fs};

use pintle_testenv::{port::Port, tether::Tethered};
use tempfile::TempDir;

use crate::{helm, rig::*, shards, webhooks};

struct Prometheus {
    _process: Tethered,
    port: Port,
    _dir: TempDir,
}

impl Prometheus {
    /// Its series have the labels that the Prometheus Operator would give them.
    fn scraping(host: &Host, service: &Value, rules: &Value) -> Self {
        let (dir, port) = (temp_dir(), Port::reserve().unwrap());
        let labels = json!({"namespace": service["metadata"]["namespace"], "pod": "pintle-a"});
        let target = json!({"targets": [host.address("metrics")], "labels": labels});
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": service["metadata"]["name"], "static_configs": [target]}],
        });
        fs::write(dir.path().join("prometheus.yml"), config.to_string()).unwrap();
        fs::write(dir.path().join("rules.yaml"), rules.to_string()).unwrap();
        let mut command = installed("prometheus", "prometheus");
        command.env_clear().current_dir(dir.path()).arg(format!("--web.listen-address={}", port.address()));
        Self { _process: Tethered::spawn(command, &dir.path().join("log")).unwrap(), port, _dir: dir }
    }

    fn query(&self, query: &str) -> Vec<Value> {
        let encoded = form_urlencoded::Serializer::new(String::new()).append_pair("query", query).finish();
        let url = format!("http://{}/api/v1/query?{encoded}", self.port.address());
        let (code, body) = fetch(webhooks::cluster().client().get(url)).unwrap();
        assert_eq!(code, 200, "{query}: {body}");
        serde_json::from_value(yaml(&body)["data"]["result"].take()).unwrap()
    }

    /// Those whose condition holds, whether or not it has held for long enough.
    fn alerts(&self) -> BTreeSet<String> {
        let name = |alert: &Value| {
            let [name, controller] = ["alertname", "controller"].map(|it| alert["metric"][it].as_str().unwrap_or("-"));
            format!("{name} {controller}")
        };
        self.query("ALERTS").iter().map(name).collect()
    }
}

/// A leader that has a series of every kind: one controller with a predicate and a failing key, one with a failing
/// hook, and one that does not load.
fn troubled_bench() -> Bench {
    let (cluster, home) = (webhooks::cluster(), webhooks::cluster().new_namespace());
    let election = ["--leader-elect", "--leader-election-namespace", &home.namespace];
    let bench = Bench::with(webhooks::serving(&cluster, &home).args(&election).timer("failure-grace", "100ms"));
    bench.load(GATED);
    bench.widget("busy", "steps: [liveGet: {}, requeueAfterMs: 200]");
    bench.widget("failing", "steps: [terminal: oops]");
    bench.host.write_manifest("broken", &bench.spec("reconciler: {file: missing.wasm}"));
    bench.host.write("hooks.wasm", Component::fixture("hooks").precompiled());
    let hooks = json!([{"type": "validate", "kind": {"group": "example.com", "kind": "Widget"}}]);
    let entry = json!({
        "apiGroups": ["example.com"], "resources": ["widgets"], "operations": ["CREATE"], "namespaces": [bench.api.namespace],
    });
    let spec =
        json!({"reconciler": {"file": "hooks.wasm"}, "config": {"describe": {"hooks": hooks}}, "admission": [entry]});
    bench.host.write_manifest("guard", &spec);
    bench
}

#[test]
fn every_query_of_the_dashboard_and_the_alerts_finds_its_series() {
    let values = ["metrics.dashboard.enabled=true", "metrics.prometheusRule.enabled=true"];
    let rendered = documents(&helm::template(&values).success());
    let rules = &helm::find(&rendered, "PrometheusRule", "pintle")["spec"];
    let dashboard = helm::find(&rendered, "ConfigMap", "pintle-dashboard")["data"]["pintle.json"].as_str().unwrap();
    let variables =
        [("$job", "pintle-metrics"), ("$namespace", "here"), ("$controller", ".*"), ("$__rate_interval", "1m")];
    let dashboard = yaml(&variables.iter().fold(dashboard.to_owned(), |text, (name, value)| text.replace(name, value)));

    let bench = troubled_bench();
    let prometheus = Prometheus::scraping(&bench.host, helm::find(&rendered, "Service", "pintle-metrics"), rules);
    eventually(|| {
        let trap = json!({"kind": "Widget", "metadata": {"name": "trap", "labels": {"verdict": "trap"}}});
        assert!(bench.api.rehearse(trap).0.is_err());
        let expected =
            ["PintleControllerDegraded scripted", "PintleControllerNotReady broken", "PintleWebhookFailing guard"];
        assert_eq!(Vec::from_iter(prometheus.alerts()), expected);
    });

    let items = |list: &Value| list.as_array().unwrap().clone();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let panels = items(&dashboard["panels"]).into_iter().flat_map(|panel| items(&panel["targets"]));
    let mut queries = Vec::from_iter(panels.map(|target| text(&target["expr"])));
    for variable in items(&dashboard["templating"]["list"]).iter().filter(|variable| variable["type"] == "query") {
        let query = text(&variable["query"]);
        let (series, label) = query["label_values(".len()..query.len() - 1].rsplit_once(", ").unwrap();
        queries.push(format!(r#"{series} and on ({label}) {{__name__="pintle_controller_ready", {label}!=""}}"#));
    }
    // Without its threshold, an alert that is quiet shows whether it could ever fire.
    for expression in items(&rules["groups"][0]["rules"]).iter().map(|rule| text(&rule["expr"])) {
        let measure = expression.rsplit_once(" > ").or(expression.rsplit_once(" == ")).map(|(measure, _)| measure);
        queries.push(measure.unwrap_or_else(|| expression.trim_start_matches("absent")).into());
    }
    for query in queries {
        eventually(|| assert!(prometheus.query(&query).iter().any(|series| series["value"][1] != "NaN"), "{query}"));
    }

    bench.host.kill();
    eventually(|| assert!(prometheus.alerts().contains("PintleDown -")));
}

#[test]
fn the_failing_keys_of_a_standbys_shards_raise_the_alert() {
    let rendered = documents(&helm::template(&["metrics.prometheusRule.enabled=true"]).success());
    let rules = &helm::find(&rendered, "PrometheusRule", "pintle")["spec"];
    let [leader, standby] = &shards::pair("shards: 2");
    shards::wait_for_spread(&[leader, standby], 2);
    let [name] = shards::names_on(standby);
    standby.widget(&name, "steps: [terminal: oops]");
    let prometheus = Prometheus::scraping(&standby.host, helm::find(&rendered, "Service", "pintle-metrics"), rules);
    eventually(|| assert!(prometheus.alerts().contains("PintleControllerDegraded scripted")));
}
