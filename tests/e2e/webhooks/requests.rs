//! Requests that no API server would send.

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Certificate, Client, Method};

use super::*;

#[test]
fn a_request_that_is_too_large_or_malformed_is_refused_with_its_cause() {
    let stage = Stage::new();
    stage.load("", "");
    let config = stage.webhooks("Validating")[0]["clientConfig"].take();
    let bundle = Certificate::from_pem_bundle(&BASE64_STANDARD.decode(config["caBundle"].as_str().unwrap()).unwrap());
    let (client, url) = (
        Client::builder().no_proxy().tls_certs_only(bundle.unwrap()).build().unwrap(),
        config["url"].as_str().unwrap(),
    );
    let refused = |request, code: u16, cause: &str| {
        let (status, message) = fetch(request).unwrap();
        assert_eq!(status, code, "{message}");
        assert_contains(message, &[cause]);
    };
    let review = |object: Value| {
        let kind = json!({"group": "example.com", "version": "v1", "kind": "Widget", "resource": "widgets"});
        json!({"request": {"uid": "1", "operation": "CREATE", "kind": kind, "resource": kind, "namespace": stage.api.namespace, "object": object}})
    };

    // It is refused by its length, before any of it is sent.
    let never = reqwest::Body::wrap_stream(futures::stream::pending::<Result<Vec<u8>, std::io::Error>>());
    refused(client.post(url).header("content-length", 8 << 20).body(never), 413, "limit of 7 MiB");
    refused(client.post(url).body("{"), 400, "malformed: EOF");
    refused(client.post(url).body(vec![0xff]), 400, "malformed");
    refused(client.post(url).body("[".repeat(1 << 20)), 400, "malformed");
    refused(client.post(url).json(&json!({"request": {"uid": "1"}})), 400, "missing field `operation`");
    refused(client.post(url).json(&review(json!(7))), 400, "malformed");
    refused(client.request(Method::GET, url), 405, "only POST");
    refused(client.post(url.replace("/validate/", "/other/")), 404, "/ROLE/CONTROLLER/SUBJECT");
    let token = stage.api.get("ValidatingWebhookConfiguration", &stage.api.namespace)["metadata"]["uid"].take();
    for guess in ["/guess", ""] {
        let url = url.replace(&format!("/{}", token.as_str().unwrap()), guess);
        refused(client.post(url).json(&review(widget("a", "read", "{}"))), 403, "lacks the token");
    }
    refused(client.post(url.replace(NAME, "other")), 503, "has not loaded the plugin other");

    stage.api.apply(widget("large", "", &format!("text: {}", "a".repeat(1 << 20))));
    assert_contains(stage.refusal_of("size: 11"), &["too large"]);
}
