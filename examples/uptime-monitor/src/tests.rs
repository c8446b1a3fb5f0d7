use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use pintle_sdk::http::Response;
use pintle_sdk::serde_json::{Value, json};
use pintle_sdk::testing::{TestCluster, TestController};

use super::*;

fn check() -> Value {
    json!({"url": "https://shop.example.com", "intervalSeconds": 60})
}

const URL: &str = "https://uptime.test/monitors/eu_shop_home";

fn put_monitor(cluster: &TestCluster) -> Key {
    cluster.put(Dynamic::new(&Kind::of::<Monitor>(), "shop", "home").with("spec", check()))
}

fn setup() -> (TestCluster, TestController, Key) {
    let cluster = TestCluster::new();
    cluster.set_secret("token", "s3cret\n");
    let monitor = put_monitor(&cluster);
    let controller = cluster.load(uptime_monitor, json!({"api": "https://uptime.test", "cluster": "eu"})).unwrap();
    (cluster, controller, monitor)
}

/// A service that has no monitors, and gives this status for a change.
fn answer_changes(cluster: &TestCluster, status: u16) {
    cluster.answer_http(move |request| Ok(Response::new(if request.method == "GET" { 404 } else { status }, "")));
}

/// A service that has a monitor under this URL at first. Returns its monitors.
fn service_with(cluster: &TestCluster, url: &str) -> Rc<RefCell<BTreeMap<String, Vec<u8>>>> {
    let monitors = Rc::new(RefCell::new(BTreeMap::from([(url.to_owned(), check().to_string().into_bytes())])));
    let held = monitors.clone();
    cluster.answer_http(move |request| {
        let mut held = held.borrow_mut();
        let found = match &*request.method {
            "PUT" => Some(held.insert(request.url.clone(), request.body.clone()).unwrap_or_default()),
            "DELETE" => held.remove(&request.url),
            _ => held.get(&request.url).cloned(),
        };
        Ok(found.map_or(Response::new(404, ""), |body| Response::new(200, body)))
    });
    monitors
}

fn url_by_uid(cluster: &TestCluster, monitor: &Key) -> String {
    format!("https://uptime.test/monitors/{}", cluster.get(monitor)["metadata"]["uid"].as_str().unwrap())
}

fn ready(cluster: &TestCluster, monitor: &Key) -> Condition {
    Condition::find(&cluster.get(monitor)["status"], "Ready").unwrap()
}

#[test]
fn a_new_monitor_is_put_with_the_token() {
    let (cluster, controller, monitor) = setup();
    answer_changes(&cluster, 201);
    assert_eq!(controller.reconcile(&monitor).unwrap(), Action::RequeueAfter(RECHECK));

    let put = cluster.take_http().remove(1);
    assert_eq!(put.url, URL);
    assert_eq!((&*put.method, put.header_value("Authorization")), ("PUT", Some("Bearer s3cret")));
    assert_eq!(put.body, check().to_string().into_bytes());
    assert!(ready(&cluster, &monitor).is_true());
}

#[test]
fn a_monitor_that_the_service_has_is_only_read() {
    let (cluster, controller, _) = setup();
    service_with(&cluster, URL);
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

#[test]
fn a_restored_object_finds_its_monitor() {
    let (cluster, controller, monitor) = setup();
    let monitors = service_with(&cluster, URL);
    controller.settle().unwrap();
    cluster.patch(&monitor, json!({"metadata": {"finalizers": null}}));
    cluster.delete(&monitor);
    put_monitor(&cluster);
    controller.settle().unwrap();
    assert_eq!(monitors.borrow().len(), 1);

    cluster.delete(&monitor);
    controller.settle().unwrap();
    assert!(monitors.borrow().is_empty());
}

#[test]
fn a_monitor_under_the_uid_is_moved() {
    let (cluster, controller, monitor) = setup();
    let monitors = service_with(&cluster, &url_by_uid(&cluster, &monitor));
    controller.settle().unwrap();
    assert_eq!(Vec::from_iter(monitors.borrow().keys()), [URL]);
}

#[test]
fn a_monitor_under_the_uid_goes_with_an_object_that_was_deleted_before_it_could_be_moved() {
    let (cluster, controller, monitor) = setup();
    let monitors = service_with(&cluster, &url_by_uid(&cluster, &monitor));
    cluster.patch(&monitor, json!({"metadata": {"finalizers": ["uptime.example.com/monitor"]}}));
    cluster.delete(&monitor);
    controller.settle().unwrap();
    assert!(monitors.borrow().is_empty());
}
