use pintle_sdk::serde_json::Value;
use pintle_sdk::testing::{TestCluster, TestController, TestRequest};

use super::*;

fn start() -> (TestCluster, TestController) {
    let cluster = TestCluster::new();
    let operator = cluster.load(webapp, json!({"domain": "example.com"})).unwrap();
    (cluster, operator)
}

fn app(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "web.example.com/v2", "kind": "WebApp", "metadata": {"namespace": "shop", "name": name}, "spec": spec})
}

#[test]
fn a_host_is_defaulted_and_belongs_to_one_app() {
    let (cluster, operator) = start();
    let first = operator.admit(TestRequest::create(app("a", json!({"image": "web:1"})))).unwrap().object;
    assert_eq!(first["spec"], json!({"image": "web:1", "route": {"host": "a.shop.example.com"}}));
    cluster.put(&first);
    let second = app("b", first["spec"].clone());
    assert_eq!(
        operator.admit(TestRequest::create(&second)).unwrap().refusal.unwrap(),
        "a.shop.example.com is taken by shop/a"
    );
    assert_eq!(operator.admit(TestRequest::update(&second, &second)).unwrap().refusal, None);
}

#[test]
fn a_whole_app_and_a_part_of_one_survive_the_round_trip() {
    let (_cluster, operator) = start();
    for spec in [json!({"image": "web:1", "replicas": 2, "route": {"host": "a"}}), json!({"replicas": 2})] {
        let old = operator.convert(app("a", spec.clone()), "v1").unwrap();
        assert_eq!(old["spec"]["size"], 2);
        assert_eq!(operator.convert(old, "v2").unwrap(), app("a", spec));
    }
}

#[test]
fn it_is_ready_once_its_pods_are_available() {
    let (cluster, operator) = start();
    let key = cluster.put(app("a", json!({"image": "web:1", "replicas": 2, "route": {"host": "a"}})));
    let reason = || {
        operator.settle().unwrap();
        cluster.get(&key)["status"]["conditions"][0]["reason"].take()
    };
    assert_eq!(reason(), "Starting");
    assert_eq!(cluster.get(&Key::of::<Ingress>("shop", "a"))["spec"]["rules"][0]["host"], "a");
    cluster.patch(&Key::of::<Deployment>("shop", "a"), json!({"status": {"availableReplicas": 2}}));
    assert_eq!(reason(), "Available");
}
