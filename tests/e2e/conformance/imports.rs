//! What a guest can ask of the host.

use std::time::SystemTime;

use super::stage::{NAME, Stage};
use crate::rig::*;

pub fn an_object_tells_all_its_parts(guest: Component) {
    let stage = Stage::running(&guest);
    let owner = stage.api.apply(stage.config_map("owner", json!({})));
    let owner_uid = &owner["metadata"]["uid"];
    let mut widget = stage.object("Widget", "subject");
    widget["spec"] = json!({"present": [1, {"deep": "ü☃"}]});
    widget["metadata"]["labels"] = json!({"present": "", "verdict": "refuse"});
    widget["metadata"]["annotations"] = json!({"present": "ü☃", "other": ""});
    widget["metadata"]["finalizers"] = json!(["example.com/a", "example.com/b"]);
    widget["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner_uid, "controller": true}]);
    stage.api.apply(&widget);

    for deleting in [false, true] {
        let mut stored = stage.api.get("Widget", "subject");
        stored["metadata"].as_object_mut().unwrap().remove("managedFields");
        let metadata = &stored["metadata"];
        let expected = json!({
            "kind": ["", "example.com", "v1", "Widget"],
            "name": "subject",
            "namespace": stage.api.namespace,
            "uid": metadata["uid"],
            "generation": metadata["generation"],
            "resource-version": metadata["resourceVersion"],
            "label": ["", null],
            "labels": metadata["labels"],
            "annotation": ["ü☃", null],
            "annotations": metadata["annotations"],
            "owners": [["v1", "ConfigMap", "owner", owner_uid, true]],
            "finalizers": metadata["finalizers"],
            "deleting": deleting,
            "field": [{"deep": "ü☃"}, null],
            "to-json": stored,
        });
        assert_eq!(stage.results_of([json!({"call": "object", "object": widget})]), [expected]);
        stage.api.delete("Widget", "subject");
    }
}

pub fn cached_and_live_reads_agree_and_only_the_live_ones_ask(guest: Component) {
    let stage = Stage::running(&guest);
    for (name, tier) in [("b", "web"), ("a", "web"), ("c", "data")] {
        stage.api.apply(stage.config_map(name, json!({"of": name})));
        stage.api.label("ConfigMap", name, "tier", tier);
    }
    let [a, absent] = ["a", "absent"].map(|name| stage.object("ConfigMap", name));
    let gets = || stage.host.requests().resource("configmaps").verb("get").len();
    let narrow_lists = || stage.host.requests().verb("list").matching(|list| list.uri.contains("tier")).len();

    for (interface, requests) in [("cache", [0, 0]), ("api", [2, 2])] {
        let (get, list) = (format!("{interface}.get"), format!("{interface}.list-objects"));
        let [found, not_found, web, none] = stage.results_of([
            json!({"call": get, "object": a}),
            json!({"call": get, "object": absent}),
            json!({"call": list, "object": a, "labels": "tier=web"}),
            json!({"call": list, "object": a, "labels": "tier=none"}),
        ]);
        assert_eq!([&found["kind"], &found["data"]], [&json!("ConfigMap"), &json!({"of": "a"})]);
        assert_eq!([not_found, web, none], [Value::Null, json!(["a", "b"]), json!([])]);
        assert_eq!([gets(), narrow_lists()], requests, "{interface}");
    }
    assert_eq!(stage.results_of([json!({"call": "cache.get", "object": a, "labels": "tier=data"})]), [Value::Null]);
}

pub fn a_reconcile_learns_what_has_changed(guest: Component) {
    let stage = Stage::running(&guest);
    let get = json!({"call": "cache.get", "object": stage.object("ConfigMap", "read")});
    // The cache's first sync wakes its reader, and is no event.
    stage.results_of([get.clone()]);
    stage.settle();
    let calls = [json!({"call": "cache.changes"}), json!({"call": "cache.discard-changes"}), get];
    assert_eq!(stage.results_of(calls)[0], Value::Null);

    // The guest makes its calls again if the status is behind. A change of the status wakes nothing.
    stage.settle();
    stage.api.patch("Widget", "caller/status", json!({"status": {"generation": 0}}));
    stage.settle();
    stage.api.apply(stage.config_map("read", json!({})));
    let results = stage.reconciled(&stage.api.get("Widget", "caller"))["results"].take();
    assert_eq!(serde_json::from_str::<Value>(results.as_str().unwrap()).unwrap()[0], json!(["read"]));
}

pub fn discovery_tells_what_is_served(guest: Component) {
    let stage = Stage::running(&guest);
    let [widgets, nodes, elsewhere] = stage.results_of([
        json!({"call": "cache.kinds", "group": "example.com", "name": "Widget"}),
        json!({"call": "cache.kinds", "name": "Node"}),
        json!({"call": "cache.kinds", "group": "", "name": "Widget"}),
    ]);
    let discovered = stage.api.request(reqwest::Method::GET, "/apis/example.com/v1", None).unwrap();
    let resource = discovered["resources"].as_array().unwrap().iter().find(|it| it["name"] == "widgets").unwrap();
    let widget = json!({
        "group": "example.com", "kind": "Widget", "plural": "widgets", "namespaced": true, "versions": ["v1"],
        "verbs": resource["verbs"], "crd-labels": {}, "stale": false, "granted": true, "forbidden": false, "synced": true,
    });
    assert_eq!(widgets, json!([widget]));
    let node = ["group", "namespaced", "crd-labels", "granted", "synced"].map(|fact| &nodes[0][fact]);
    assert_eq!(json!(node), json!(["", false, null, false, false]));
    assert_eq!(elsewhere, json!([]));
    // The server calls a group stale for a moment while another test's CRD comes or goes.
    eventually(|| assert_eq!(stage.results_of([json!({"call": "cache.stale-groups"})]), [json!([])]));
}

pub fn each_write_reaches_the_server(guest: Component) {
    let stage = Stage::running(&guest);
    let (target, with) = (stage.object("ConfigMap", "a"), |data| stage.config_map("a", data));
    let data_after = |call: Value| {
        let [answer] = stage.results_of([call]);
        assert_eq!(answer["data"], stage.api.get("ConfigMap", "a")["data"], "{answer}");
        answer["data"].clone()
    };

    let [rehearsed] =
        stage.results_of([json!({"call": "api.create", "object": with(json!({"n": "0"})), "dryRun": true})]);
    assert_eq!(rehearsed["data"]["n"], "0");
    assert_eq!(data_after(json!({"call": "api.create", "object": with(json!({"n": "1"}))})), json!({"n": "1"}));
    assert_eq!(data_after(json!({"call": "api.update", "object": with(json!({"m": "2"}))})), json!({"m": "2"}));

    stage.api.apply(with(json!({"theirs": "3"})));
    let mut apply = json!({"call": "api.apply", "object": with(json!({"theirs": "4"}))});
    assert_eq!(stage.results_of([apply.clone()])[0]["error"]["reason"], "Conflict");
    apply["force"] = json!(true);
    assert_eq!(data_after(apply), json!({"m": "2", "theirs": "4"}));

    let patch = |patch: Value, strategic| json!({"call": "api.patch", "object": target, "patch": patch, "strategic": strategic});
    assert_eq!(data_after(patch(json!({"data": {"m": null}}), false)), json!({"theirs": "4"}));
    let operations = json!([{"op": "move", "from": "/data/theirs", "path": "/data/moved"}]);
    assert_eq!(data_after(patch(operations, false)), json!({"moved": "4"}));
    assert_eq!(data_after(patch(json!({"data": {"$patch": "replace", "n": "5"}}), true)), json!({"n": "5"}));

    let results = stage.results_of([
        json!({"call": "api.delete", "object": target}),
        json!({"call": "api.record-event", "name": "Fine"}),
        json!({"call": "api.record-event", "name": "Odd", "warning": true}),
    ]);
    assert_eq!(json!(results), json!([null, null, null]));
    assert!(!stage.api.exists("ConfigMap", "a"));
    let uid = stage.api.get("Widget", "caller")["metadata"]["uid"].take();
    let summary = |it: &Value| json!([it["type"], it["reason"], it["message"], it["involvedObject"]["uid"]]);
    let mut events: Vec<_> = stage.api.events("caller").iter().map(summary).collect();
    events.sort_by_key(Value::to_string);
    assert_eq!(events, [json!(["Normal", "Fine", "as asked", uid]), json!(["Warning", "Odd", "as asked", uid])]);
}

pub fn an_error_tells_whose_it_is(guest: Component) {
    let cluster = Cluster::shared();
    let proxy = Proxy::to(&cluster);
    let stage = Stage::with(Host::new(&cluster).through(&proxy), &guest);
    stage.load(|_| {});
    proxy.answer("configmaps/busy", 429);
    let errors = stage.results_of([
        json!({"call": "api.delete", "object": stage.object("ConfigMap", "absent")}),
        json!({"call": "api.get", "object": stage.object("ConfigMap", "busy")}),
        json!({"call": "cache.get", "object": stage.object("Secret", "any")}),
    ]);
    let [absent, busy, ungranted] = errors.map(|mut result| result["error"].take());
    let facts = |error: &Value| json!([error["code"], error["reason"], error["retry-after-ms"]]);
    assert_eq!(facts(&absent), json!([404, "NotFound", null]));
    assert_eq!(absent["message"], r#"configmaps "absent" not found"#);
    assert_eq!([&busy["code"], &busy["retry-after-ms"]], [429, 1000]);
    assert_eq!(facts(&ungranted), json!([0, "NotGranted", null]));
    assert_contains(ungranted["message"].clone(), &["secrets"]);
}

pub fn the_surroundings_answer(guest: Component) {
    let (stage, server) = (Stage::with(Host::new(&Cluster::shared()), &guest), WebServer::plain());
    // The bytes 0 and 255.
    stage.api.apply(json!({"kind": "Secret", "metadata": {"name": "keys"}, "data": {"token": "AP8="}}));
    stage.load(|spec| {
        spec["secrets"] = json!({"token": {"namespace": stage.api.namespace, "name": "keys", "key": "token"}});
        spec["allowedHosts"] = json!([server.authority]);
    });
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let before = now();
    let [name, secret, unnamed, random, more_random, answered, late, ..] = stage.results_of([
        json!({"call": "runtime.controller-name"}),
        json!({"call": "runtime.secret", "name": "token"}),
        json!({"call": "runtime.secret", "name": "other"}),
        json!({"call": "runtime.random-bytes"}),
        json!({"call": "runtime.random-bytes"}),
        json!({"call": "http.send", "url": server.url("/path?a=b"), "timeoutMs": 20_000}),
        json!({"call": "http.send", "url": server.url("/hang"), "timeoutMs": 50}),
        json!({"call": "runtime.log", "name": "hear ü"}),
        json!({"call": "runtime.add-to-counter", "name": "counted", "times": 2}),
        json!({"call": "runtime.set-gauge", "name": "gauged", "times": 2}),
        json!({"call": "runtime.enqueue", "name": "queued"}),
    ]);
    assert_eq!([name, secret], [json!(NAME), json!([0, 255])]);
    assert_eq!(unnamed["error"]["reason"], "NotGranted");
    assert_eq!(random.as_array().unwrap().len(), 16);
    assert_ne!(random, more_random);

    assert_eq!(answered, json!({"status": 200, "greeting": "hi", "body": b"hello"}));
    let visit = server.visits().remove(0);
    assert_eq!([visit.method.as_str(), visit.target.as_str(), visit.header("from")], ["POST", "/path?a=b", "guest"]);
    assert_eq!(visit.body, [0, 255]);
    assert_eq!(late["error"]["reason"], "Unreachable");

    let line = stage.wait_for_message("hear ü");
    assert_eq!([&line["level"], &line["fields"]], ["warn", r#"from="guest""#]);
    let metrics = stage.host.metrics();
    assert_eq!(metrics.value(r#"pintle_plugin_counted_total{from="guest"}"#), 3.0);
    assert_eq!(metrics.value(r#"pintle_plugin_gauged{from="guest"}"#), 2.5);

    let (asked, ran) = (stage.reconciles("caller")[0], stage.wait_for_reconciles("queued", 1)[0]);
    assert!(before <= asked && asked + 300 <= ran && ran <= now(), "{before} {asked} {ran}");
}

/// A garbage collector must get back what the host writes into its memory, and cope with the host's
/// asking for more in the middle of a collection.
pub fn a_call_may_read_more_than_fits_in_memory_and_an_instance_serves_many(guest: Component) {
    let stage = Stage::running(&guest);
    let big = stage.config_map("big", json!({"text": "x".repeat(512 << 10)}));
    stage.api.apply(&big);
    let [big, own] = [stage.object("ConfigMap", "big"), stage.object("Widget", "caller")];
    let [kib, parts] = stage.results_of([
        json!({"call": "size", "object": big, "times": 400}),
        json!({"call": "object", "object": own, "times": 3000}),
    ]);
    assert_eq!([kib, parts["name"].clone()], [json!(512), json!("caller")]);

    // An instance that kept what it was given would be replaced after six of these. Two may share
    // them, since a predicate can run beside the reconciler.
    let served: Vec<_> = (0..30)
        .map(|_| {
            stage.results_of([json!({"call": "size", "object": big, "times": 6})]);
            stage.api.get("Widget", "caller")["status"]["served"].as_u64().unwrap()
        })
        .collect();
    assert!(served.iter().any(|count| *count >= 15), "{served:?}");
    assert_eq!(stage.host.metrics().value("controller_runtime_reconcile_panics_total"), 0.0);
}

/// Go's and Python's runtimes ask for the time and for random bytes by themselves, which must be no departure.
pub fn a_recorded_reconcile_replays_with_no_cluster(guest: Component) {
    let (stage, server) = (Stage::with(Host::new(&Cluster::shared()), &guest), WebServer::plain());
    stage.load(|spec| spec["allowedHosts"] = json!([server.authority]));
    let calls = json!([
        {"call": "runtime.random-bytes"},
        {"call": "http.send", "url": server.url("/path"), "timeoutMs": 20_000},
        {"call": "api.create", "object": stage.config_map("a", json!({"n": "1"}))},
    ]);
    // The guest refuses this Widget's events, so it runs only when it is recorded.
    let metadata = json!({"name": "caller", "labels": {"verdict": "refuse"}});
    stage.api.apply(json!({"kind": "Widget", "metadata": metadata, "spec": {"calls": calls}}));
    stage.settle();

    let recorded = stage.host.record(&[NAME, "caller"]);
    recorded.assert_replays(&guest, &["runtime.random-bytes", "http.send", "api.create"]);
    assert_eq!(server.visits().len(), 1);
}
