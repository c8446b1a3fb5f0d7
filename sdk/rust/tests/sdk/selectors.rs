use pintle_sdk::StringMap;
use pintle_sdk::serde_json::from_value;

use crate::*;

fn labels() -> StringMap {
    from_value(json!({"env": "prod", "example.com/rank": "7", "blank": ""})).unwrap()
}

#[test]
fn every_operator_matches_as_in_kubernetes_and_survives_printing() {
    for (text, expected) in [
        ("", true),
        ("env=prod", true),
        (" env == prod , blank= ", true),
        ("env=prod,missing", false),
        ("env!=prod", false),
        ("missing!=prod", true),
        ("env in (dev, prod),blank", true),
        ("env in(dev)", false),
        ("env notin (dev,prod)", false),
        ("missing notin (a,b)", true),
        ("!missing", true),
        ("! env", false),
        ("example.com/rank>6,example.com/rank<8", true),
        ("env>1", false),
    ] {
        let selector = Selector::parse(text).unwrap();
        assert_eq!(selector.matches(&labels()), expected, "{text}");
        assert_eq!(Selector::parse(&selector.to_string()).unwrap(), selector, "{text}");
    }
}

#[test]
fn bad_text_is_refused_with_its_cause() {
    for (text, cause) in [
        ("env=prod,", "\"\" is not a valid label key"),
        ("=prod", "label key"),
        ("Example.com/a", "label key"),
        ("a/b/c", "label key"),
        ("!env=prod", "label key"),
        ("env=a b", "\"a b\" is not a valid label value"),
        ("env in (a,b", "expected"),
        ("env prod", "expected"),
        ("rank>high", "expected"),
    ] {
        let error = Selector::parse(text).unwrap_err();
        assert!(error.is("InvalidSelector") && error.message().contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_config_takes_either_form() {
    let structured = json!({
        "matchLabels": {"env": "prod"},
        "matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["x", "y"]}, {"key": "b", "operator": "DoesNotExist"}],
    });
    let text = json!("env=prod,a notin (x,y),!b");
    assert_eq!(from_value::<Selector>(structured).unwrap(), from_value(text).unwrap());
}

#[test]
fn a_bad_label_selector_never_becomes_a_wider_one() {
    let expression =
        |operator, values| json!({"matchExpressions": [{"key": "a", "operator": operator, "values": values}]});
    for (selector, cause) in [
        (json!({"matchLabel": {"a": "b"}}), "unknown field"),
        (json!({"matchLabels": {"a": "b,c"}}), "label value"),
        (expression("In", json!([])), "needs values"),
        (expression("Exists", json!(["x"])), "takes no values"),
        (expression("Near", json!(["x"])), "none of"),
    ] {
        let error = from_value::<Selector>(selector).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
