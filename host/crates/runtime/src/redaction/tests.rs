use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use super::*;

fn knowing(values: &[&str]) -> Redactor {
    let mut redactor = Redactor::default();
    values.iter().for_each(|value| redactor.learn(value.as_bytes()));
    redactor
}

fn secret(data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "shop", "name": "db"}, "data": data})
}

#[test]
fn redacting_a_copy_gives_the_copy_of_the_stand_in() {
    let copies: [fn(&str) -> String; 11] = [
        |value| value.into(),
        |value| format!("Bearer {}", value.trim()),
        |value| STANDARD.encode(value),
        |value| STANDARD.encode(STANDARD.encode(value)),
        |value| format!("Basic {}", STANDARD.encode(format!("me:{value}"))),
        |value| format!("https://example.com/a-b/{}?c=d", URL_SAFE_NO_PAD.encode(value.trim())),
        |value| form_urlencoded::Serializer::new(String::new()).append_pair("token", value.trim()).finish(),
        |value| json!({"password": value}).to_string(),
        |value| format!("report {}", json!([value])),
        |value| STANDARD.encode(json!({"password": value}).to_string()).trim_end_matches('=').into(),
        |value| hex::encode(value.trim()),
    ];
    for value in ["correct-horse", "p@ss \"w/o\\rd\"?>>~", "ends-with-a-break\n", "pässwörd-1"] {
        let redactor = knowing(&[value]);
        let stand_in = redactor.text(value);
        assert!(stand_in.starts_with("redacted1") && stand_in.len() == value.len(), "{stand_in}");
        for (number, copy) in copies.iter().enumerate() {
            let [redacted, copied] = [redactor.text(&copy(value)), copy(&stand_in)];
            assert_eq!(redacted.trim_end_matches('='), copied.trim_end_matches('='), "copy {number} of {value:?}");
        }
    }
}

#[test]
fn a_short_or_public_value_is_hidden_in_its_secret_and_renames_nothing() {
    let mut secret = secret(json!({"a": STANDARD.encode("7"), "b": STANDARD.encode("shop")}));
    secret["stringData"] = json!({"c": "on", "d": "name"});
    let mut redactor = Redactor::default();
    redactor.learn_from_document(&json!({"manifests": [secret]}));

    let redacted: Value = serde_json::from_str(&redactor.json(&secret.to_string())).unwrap();
    assert_eq!(redacted["metadata"], secret["metadata"]);
    for (part, entry) in [("data", "a"), ("data", "b"), ("stringData", "c"), ("stringData", "d")] {
        assert!(redacted[part][entry].is_string() && redacted[part][entry] != secret[part][entry], "{redacted}");
    }
    assert_eq!(redactor.text("7 shop is on, by name, unnamed"), "7 shop is on, by ted4, unnamed");
}

#[test]
fn the_last_applied_annotation_gives_up_no_earlier_value() {
    let mut applied = secret(json!({"old": STANDARD.encode("an-earlier-one")}));
    applied["stringData"] = json!({"pin": "<7>"});
    let mut secret = secret(json!({}));
    secret["metadata"]["annotations"] = json!({LAST_APPLIED: applied.to_string().replace('<', "\\u003c") + "\n"});
    let mut redactor = Redactor::default();
    redactor.learn_from_document(&secret);

    let redacted: Value = serde_json::from_str(&redactor.json(&secret.to_string())).unwrap();
    let applied = parse_text(&redacted["metadata"]["annotations"][LAST_APPLIED]).unwrap();
    assert_eq!(applied["data"]["old"], STANDARD.encode("redacted1xxxxx"));
    assert_eq!(applied["stringData"]["pin"], "ed2");
}

#[test]
fn a_token_out_of_a_larger_value_and_the_start_of_a_value_that_was_cut_are_hidden() {
    let redactor = knowing(&["user:\n  token: abcdefgh12345678ijkl\n"]);
    assert_eq!(redactor.text("Bearer abcdefgh12345678ijkl"), "Bearer redacted2xxxxxxxxxxx");
    assert_eq!(redactor.text("got user:\n  token: abc…"), "got redacted1xxxxxxxxx…");
}

#[test]
fn json_keeps_its_order_its_numbers_and_its_escapes() {
    let json = r#"{"z": 1.50, "a": ["\u00e9", "say \"correct-horse\"", "\ud800"]}"#;
    assert_eq!(knowing(&["correct-horse"]).json(json), json.replace("correct-horse", "redacted1xxxx"));
}

#[test]
fn a_plain_value_is_found_in_one_run_with_an_encoded_one() {
    let encoded = URL_SAFE_NO_PAD.encode("second-password");
    let hidden = knowing(&["first-password", "second-password"]).text(&format!("/a/first-password/{encoded}"));
    assert!(!hidden.contains("first-password") && !hidden.contains(&encoded), "{hidden}");
}

#[test]
fn a_field_or_variable_that_is_named_like_a_credential_is_one_and_a_reference_to_one_is_not() {
    let mut redactor = Redactor::default();
    let credentials = json!({"api_key": "first-value", "env": [{"name": "DB_PASSWORD", "value": "hunter2"}]});
    let others = json!({"secretName": "some-secret", "token": "{{ .login.token }}", "passwordFile": "/etc/login"});
    redactor.learn_from_document(&json!([credentials, others]));
    assert_eq!(redactor.text("first-value hunter2"), "redacted1xx dacted2");
    assert_eq!(redactor.count(), 2);
}
