//! The mark in a resource's status: `Ready` is false, for the reason `Unmanaged`.

use pintle_sdk::Condition;
use pintle_sdk::k8s_openapi::jiff::Timestamp;
use pintle_sdk::serde_json::Value;

const READY: &str = "Ready";
pub const REASON: &str = "Unmanaged";

pub fn is_set(status: &Value) -> bool {
    Condition::find(status, READY).is_some_and(|ready| ready.status == Some(false) && ready.reason == REASON)
}

/// Whether a manager has had its say.
pub fn is_judged(status: &Value) -> bool {
    Condition::find(status, READY).is_some() && !is_set(status)
}

/// The generation goes beside the conditions: Config Connector's schemas have no place in them.
pub fn set(status: &mut Value, message: &str, generation: i64, now: Timestamp) {
    Condition::new(READY, false, REASON, message).set_in(status, now);
    status["observedGeneration"] = generation.into();
}

/// Takes back all that [`set`] wrote, unless the operator has since had its own say. An
/// `observedGeneration` left behind would tell `kubectl wait` and the like that it has.
pub fn clear(status: &mut Value) {
    if !is_set(status) {
        return;
    }
    Condition::remove_from(status, READY);
    status["observedGeneration"] = Value::Null;
    if status["conditions"].as_array().is_some_and(Vec::is_empty) {
        status["conditions"] = Value::Null;
    }
}

#[cfg(test)]
mod tests {
    use pintle_sdk::serde_json::json;

    use super::*;

    fn marked(mut status: Value, second: i64) -> Value {
        set(&mut status, "why", 3, Timestamp::from_second(second).unwrap());
        status
    }

    #[test]
    fn the_mark_has_the_generation_beside_its_condition() {
        let ready = json!({
            "type": "Ready",
            "status": "False",
            "reason": "Unmanaged",
            "message": "why",
            "lastTransitionTime": "1970-01-01T00:00:00Z",
        });
        let expected = json!({"conditions": [ready], "observedGeneration": 3});
        assert_eq!(marked(json!({}), 0), expected);
        assert_eq!(marked(expected.clone(), 60), expected, "a second time");
    }

    #[test]
    fn clearing_leaves_what_others_wrote() {
        let theirs = json!({"url": "gs://a", "conditions": [{"type": "Audited", "status": "True"}]});
        let mut status = marked(theirs.clone(), 0);
        clear(&mut status);
        assert_eq!(status["conditions"], theirs["conditions"]);
        assert_eq!(status["url"], theirs["url"]);
        assert_eq!(status["observedGeneration"], Value::Null);
    }

    #[test]
    fn the_operators_own_ready_condition_is_not_cleared() {
        for (state, reason) in [("True", "UpToDate"), ("False", "UpdateFailed"), ("True", REASON)] {
            let ready = json!({"type": "Ready", "status": state, "reason": reason});
            let theirs = json!({"conditions": [ready], "observedGeneration": 1});
            let mut status = theirs.clone();
            clear(&mut status);
            assert_eq!(status, theirs);
        }
    }
}
