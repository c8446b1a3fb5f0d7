//! Status conditions, edited in JSON so that fields of other writers survive.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

/// The longest message that `metav1.Condition` allows.
const MAX_MESSAGE_BYTES: usize = 32 * 1024;

/// One entry of `status.conditions`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Condition {
    pub type_: String,
    /// `None` is `Unknown`.
    pub status: Option<bool>,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// The status is `true`, `false`, or `None` for `Unknown`.
    pub fn new(type_: &str, status: impl Into<Option<bool>>, reason: &str, message: impl Into<String>) -> Self {
        Self {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: None,
        }
    }

    /// Sets `observedGeneration`. Zero, as from a kind that keeps no generation, sets none.
    pub fn observing(self, generation: i64) -> Self {
        Self { observed_generation: Some(generation).filter(|&it| it != 0), ..self }
    }

    pub fn is_true(&self) -> bool {
        self.status == Some(true)
    }

    /// Looks in the `conditions` of a status, or of any other value that has them.
    pub fn find(status: &Value, type_: &str) -> Option<Self> {
        let found = status["conditions"].as_array()?.iter().find(|it| it["type"] == type_)?;
        let text = |field: &str| found[field].as_str().unwrap_or_default();
        let status = match text("status") {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        };
        let condition = Self::new(type_, status, text("reason"), text("message"));
        Some(condition.observing(found["observedGeneration"].as_i64().unwrap_or_default()))
    }

    /// Puts it among the `conditions` of a status, and keeps the others. `lastTransitionTime`
    /// becomes `now` only if the condition is new or its status differs.
    pub fn set_in(&self, status: &mut Value, now: Timestamp) {
        let mut entry = self.to_value();
        entry["lastTransitionTime"] = now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into();

        if !status.is_object() {
            *status = json!({});
        }
        let Some(conditions) = status["conditions"].as_array_mut() else {
            status["conditions"] = json!([entry]);
            return;
        };
        match conditions.iter_mut().find(|it| it["type"] == *self.type_) {
            Some(old) => {
                if old["status"] == entry["status"] && old["lastTransitionTime"].is_string() {
                    entry["lastTransitionTime"] = old["lastTransitionTime"].take();
                }
                *old = entry;
            }
            None => conditions.push(entry),
        }
    }

    /// All of its entry but `lastTransitionTime`.
    pub(crate) fn to_value(&self) -> Value {
        let status = match self.status {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        let message = &self.message[..self.message.floor_char_boundary(MAX_MESSAGE_BYTES)];
        let mut entry = json!({ "type": self.type_, "status": status, "reason": self.reason, "message": message });
        if let Some(generation) = self.observed_generation {
            entry["observedGeneration"] = generation.into();
        }
        entry
    }

    /// Takes one out of the `conditions` of a status.
    pub fn remove_from(status: &mut Value, type_: &str) {
        if let Some(Value::Array(conditions)) = status.get_mut("conditions") {
            conditions.retain(|it| it["type"] != type_);
        }
    }
}
