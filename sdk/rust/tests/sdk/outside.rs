//! HTTP and named secrets.

use pintle_sdk::http::Response;

use super::*;

#[test]
fn a_status_that_is_no_success_becomes_an_error_that_waits_out_retry_after() {
    assert!(Response::new(204, "").error_for_status().is_ok());
    let error = Response::new(429, "").with_header("Retry-After", "7").error_for_status().unwrap_err();
    assert_eq!((error.reason(), error.code(), error.is_terminal()), ("HttpStatus", Some(429), false));
    assert!(format!("{error:?}").contains("min_delay: Some(7s)"), "{error:?}");
    assert_eq!(Response::new(302, "").error_for_status().unwrap_err().code(), Some(302));
}

#[test]
fn no_error_or_debug_output_quotes_what_may_be_a_credential() {
    let cluster = TestCluster::new();
    cluster.set_secret("binary", *b"hush\xff");
    let request = http::post("https://a.test/hush?hush").bearer("hush").body("hush");
    let response = Response::new(400, r#""hush""#).with_header("set-cookie", "hush");
    let errors = [
        response.json::<u32>().unwrap_err(),
        response.clone().error_for_status().unwrap_err(),
        request.clone().send().unwrap_err(),
        runtime::secret_text("binary").unwrap_err(),
    ];
    assert_eq!(errors.each_ref().map(Error::reason), ["Malformed", "HttpStatus", "NotGranted", "Malformed"]);
    let shown = format!("{request:?} {response:?} {errors:?}");
    assert!(!shown.contains("hush"), "{shown}");
}
