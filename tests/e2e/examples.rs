//! The plugins in examples/, each with its own manifest and the objects that its README applies.

use std::{collections::BTreeMap, sync::Arc};

use axum::{http::StatusCode, response::IntoResponse};
use parking_lot::Mutex;

use crate::rig::*;

/// They watch every namespace, and their objects have fixed names.
fn cluster() -> Cluster {
    Cluster::named("examples")
}

fn start(name: &str, edit: impl FnOnce(&mut Value)) -> Host {
    let host = Host::new(&cluster()).timer("orphan-grace", "1s");
    host.install(name, edit);
    let host = host.start();
    host.wait_until_ready(name);
    host
}

#[test]
fn the_reflector_copies_follows_repairs_and_prunes() {
    let (cluster, host) = (cluster(), start("secret-reflector", |_| {}));
    let [platform, shop, blog] = ["platform", "shop", "blog"].map(|namespace| cluster.within(namespace));
    let wait_for_copy = |api: &Api| {
        let source = platform.get("Secret", "smtp");
        eventually(|| assert_eq!(api.get("Secret", "smtp")["data"], source["data"]));
    };
    cluster.apply(plugin_dir("secret-reflector").join("example"));
    wait_for_copy(&shop);
    assert!(!blog.exists("Secret", "smtp"));

    cluster.label("Namespace", "blog", "mail", "yes");
    wait_for_copy(&blog);
    cluster.label("Namespace", "shop", "mail", Value::Null);
    eventually(|| assert!(!shop.exists("Secret", "smtp")));
    platform.patch("Secret", "smtp", json!({"stringData": {"password": "rotated"}}));
    wait_for_copy(&blog);
    blog.patch("Secret", "smtp", json!({"stringData": {"password": "tampered"}}));
    wait_for_copy(&blog);

    host.kill();
    platform.delete("Secret", "smtp");
    host.restart();
    eventually(|| assert!(!blog.exists("Secret", "smtp")));
}

#[test]
fn the_reloader_rolls_on_a_change_even_a_missed_one_and_not_on_first_sight_a_swap_or_a_restart() {
    let api = cluster().new_namespace();
    api.apply(plugin_dir("reloader").join("example"));
    let template = || api.get("Deployment", "web")["spec"]["template"].take();
    let original = template();
    let host = start("reloader", |_| {});
    let reconciles = || host.metrics().value(r#"controller_runtime_reconcile_total{result="success"}"#);
    let patches = || host.requests().writes().resource("deployments").len();
    // Waits until the host has run more often than this, and has nothing left to do.
    let rest_after = |earlier: f64| {
        eventually(|| {
            let (count, status) = (reconciles(), host.controller("reloader"));
            assert!(count > earlier && status["queued"] == 0 && status["active"] == 0);
            count
        })
    };
    // One run notes the ConfigMap, and the event of that write brings another.
    let count = rest_after(1.0);
    assert_eq!((template(), patches()), (original.clone(), 1));

    let next = Component::plugin("reloader").tagged("next").precompiled();
    host.write("reloader.wasm", &next);
    host.wait_until_running("reloader", &next);
    rest_after(count);
    host.restart();
    rest_after(0.0);
    assert_eq!((template(), patches()), (original.clone(), 1));

    api.patch("ConfigMap", "settings", json!({"data": {"GREETING": "ahoy"}}));
    eventually(|| assert_eq!(api.events("web")[0]["reason"], "Reloaded"));
    let rolled = template();
    assert_ne!(rolled, original);

    host.kill();
    api.patch("ConfigMap", "settings", json!({"data": {"GREETING": "hello"}}));
    host.restart();
    rest_after(1.0);
    assert_ne!(template(), rolled);
    assert_eq!(patches(), 3);
}

/// What examples/uptime-monitor/example/service.py is to a reader.
#[derive(Default)]
struct Service {
    token: &'static str,
    monitors: BTreeMap<String, Vec<u8>>,
}

impl Service {
    fn answer(&mut self, visit: &Visit) -> Result<Vec<u8>, StatusCode> {
        if visit.header("authorization") != format!("Bearer {}", self.token) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        match visit.method.as_str() {
            "PUT" => Ok(self.monitors.insert(visit.target.clone(), visit.body.clone()).unwrap_or_default()),
            "DELETE" => self.monitors.remove(&visit.target).ok_or(StatusCode::NOT_FOUND),
            _ => self.monitors.get(&visit.target).cloned().ok_or(StatusCode::NOT_FOUND),
        }
    }
}

#[test]
fn the_uptime_monitor_syncs_follows_its_token_and_cleans_up_before_its_object_goes() {
    let service = Arc::new(Mutex::new(Service { token: "open-sesame", ..Service::default() }));
    let served = service.clone();
    let server = WebServer::answering(move |visit| served.lock().answer(visit).into_response());
    // With no retries to speak of, only a rotation can explain a recovery.
    let host = Host::new(&cluster()).timer("backoff-base", "1000s");
    host.install("uptime-monitor", |spec| {
        (spec["config"]["api"], spec["allowedHosts"]) = (json!(server.url("")), json!([server.url("")]));
    });
    let (api, host) = (cluster(), host.start());
    let ready = || api.get("Monitor", "home")["status"]["conditions"][0].take();
    let stored = || Value::from_iter(service.lock().monitors.values().map(|it| yaml(str::from_utf8(it).unwrap())));
    let rotate = |token: &str| api.patch("Secret", "uptime-api", json!({"stringData": {"token": token}}));

    api.apply(plugin_dir("uptime-monitor").join("example"));
    eventually(|| assert_eq!(ready()["status"], "True"));
    assert_eq!(stored(), json!([{"url": "https://shop.example.com", "intervalSeconds": 60}]));

    service.lock().token = "second-sesame";
    api.patch("Monitor", "home", json!({"spec": {"intervalSeconds": 5}}));
    eventually(|| assert_eq!(ready()["message"], "the server answered 401"));
    rotate("second-sesame");
    eventually(|| assert_eq!(ready()["status"], "True"));
    assert_eq!(stored()[0]["intervalSeconds"], 5);

    service.lock().token = "third-sesame";
    api.delete("Monitor", "home");
    eventually(|| assert!(server.log().iter().any(|line| line.starts_with("DELETE"))));
    assert!(api.exists("Monitor", "home"));
    rotate("third-sesame");
    eventually(|| assert!(!api.exists("Monitor", "home")));
    assert_eq!(stored(), json!([]));
    assert!(!host.log().contains("sesame"));
}
