use pintle_sdk::http::Response;
use pintle_sdk::serde_json::{Value, json};
use pintle_sdk::testing::{TestCluster, TestController};

use super::*;

fn check() -> Value {
    json!({"url": "https://shop.example.com", "intervalSeconds": 60})
}

fn setup() -> (TestCluster, TestController, Key) {
    let cluster = TestCluster::new();
    cluster.set_secret("token", "s3cret\n");
    let monitor = cluster.put(Dynamic::new(&Kind::of::<Monitor>(), "shop", "home").with("spec", check()));
    let controller = cluster.load(uptime_monitor, json!({"api": "https://uptime.test"})).unwrap();
    (cluster, controller, monitor)
}

/// A service that has no monitors, and gives this status for a change.
fn answer_changes(cluster: &TestCluster, status: u16) {
    cluster.answer_http(move |request| Ok(Response::new(if request.method == "GET" { 404 } else { status }, "")));
}

fn ready(cluster: &TestCluster, monitor: &Key) -> Condition {
    Condition::find(&cluster.get(monitor)["status"], "Ready").unwrap()
}

#[test]
fn a_new_monitor_is_put_with_the_token() {
    let (cluster, controller, monitor) = setup();
    answer_changes(&cluster, 201);
    assert_eq!(controller.reconcile(&monitor).unwrap(), Action::RequeueAfter(RECHECK));

    let put = cluster.take_http().pop().unwrap();
    let uid = cluster.get(&monitor)["metadata"]["uid"].take();
    assert_eq!(put.url, format!("https://uptime.test/monitors/{}", uid.as_str().unwrap()));
    assert_eq!((&*put.method, put.header_value("Authorization")), ("PUT", Some("Bearer s3cret")));
    assert_eq!(put.body, check().to_string().into_bytes());
    assert!(ready(&cluster, &monitor).is_true());
}

#[test]
fn a_monitor_that_the_service_has_is_only_read() {
    let (cluster, controller, _) = setup();
    cluster.answer_http(|_| Ok(Response::new(200, check().to_string())));
    controller.settle().unwrap();
    assert!(cluster.take_http().iter().all(|request| request.method == "GET"));
}

#[test]
fn an_outage_is_retried_and_a_rejection_is_not() {
    let (cluster, controller, monitor) = setup();
    for (status, reason, is_terminal) in [(503, "HttpStatus", false), (422, "Rejected", true)] {
        answer_changes(&cluster, status);
        assert_eq!(controller.reconcile(&monitor).unwrap_err().is_terminal(), is_terminal);
        assert_eq!(ready(&cluster, &monitor).reason, reason);
    }
}

#[test]
fn without_the_token_nothing_is_sent() {
    let (cluster, controller, monitor) = setup();
    cluster.remove_secret("token");
    assert!(controller.reconcile(&monitor).is_err() && cluster.take_http().is_empty());
    assert_eq!(ready(&cluster, &monitor).reason, "NotFound");
}

#[test]
fn the_object_stays_until_the_service_no_longer_has_the_monitor() {
    let (cluster, controller, monitor) = setup();
    answer_changes(&cluster, 201);
    controller.settle().unwrap();
    cluster.delete(&monitor);

    answer_changes(&cluster, 503);
    assert!(controller.settle().is_err() && !cluster.get(&monitor).is_null());
    answer_changes(&cluster, 404);
    controller.settle().unwrap();
    assert!(cluster.get(&monitor).is_null());
}
