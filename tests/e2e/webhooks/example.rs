//! examples/webapp, as its README runs it.

use reqwest::Method;

use super::*;

#[test]
fn the_webapp_operator_defaults_validates_converts_and_reconciles() {
    let api = cluster().new_namespace();
    let host = serving(&cluster(), &api).start();
    host.install("webapp", |_| {});
    host.wait_until_ready("webapp");
    let app = |version: &str, name: &str, spec: &str| json!({"apiVersion": format!("web.example.com/{version}"), "kind": "WebApp", "metadata": {"name": name}, "spec": yaml(spec)});
    let refusal = |app| api.rehearse(app).0.unwrap_err()["message"].take();
    eventually(|| assert!(api.rehearse(app("v1", "a", "image: web:1")).0.unwrap()["spec"]["host"].is_string()));

    let address = format!("a.{}.example.com", api.namespace);
    assert_eq!(
        api.apply(app("v1", "a", "image: web:1"))["spec"],
        json!({"image": "web:1", "size": 1, "host": address})
    );
    eventually(|| assert_eq!(api.get("Ingress", "a")["spec"]["rules"][0]["host"], address));
    let taken = format!("{{image: web:1, route: {{host: {address}}}}}");
    eventually(|| assert_contains(refusal(app("v2", "b", &taken)), &["is taken by"]));
    assert_contains(refusal(app("v2", "b", "image: web:latest")), &["pin the image"]);

    // An apply in the other version has the server convert each manager's part of the object.
    assert_eq!(api.apply(app("v2", "a", "{image: web:2, replicas: 2}"))["spec"]["route"]["host"], address);
    let old = format!("/apis/web.example.com/v1/namespaces/{}/webapps/a", api.namespace);
    assert_eq!(
        api.request(Method::GET, &old, None).unwrap()["spec"],
        json!({"image": "web:2", "size": 2, "host": address})
    );
    let ready = || condition(&api.get("WebApp", "a")["status"], "Ready")["reason"].take();
    eventually(|| {
        assert_eq!((api.get("Deployment", "a")["spec"]["replicas"].take(), ready()), (json!(2), json!("Starting")))
    });
    api.patch("Deployment", "a/status", yaml("status: {replicas: 2, readyReplicas: 2, availableReplicas: 2}"));
    eventually(|| assert_eq!(ready(), "Available"));
    assert!(api.exists("Service", "a"));
}
