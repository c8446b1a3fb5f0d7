//! How far a controller has got, for plugins that report nothing of their own.

use super::{Host, Value, eventually};

/// The entry of this type among the `conditions` of a status, or `null`.
pub fn condition(status: &Value, type_: &str) -> Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).cloned().unwrap_or_default()
}

impl Host {
    /// Waits until the controller has nothing in hand. Events that are still on their way to the
    /// host do not count, so first wait for the effect of the last one.
    pub fn wait_until_idle(&self, name: &str) {
        eventually(|| {
            let controller = self.controller(name);
            let work = ["mailbox", "queued", "active"].map(|part| controller[part].as_u64());
            assert_eq!(work, [Some(0); 3], "{controller:#}");
        });
    }

    /// How many reconciles the controller has finished since the host started.
    pub fn reconciles(&self, name: &str) -> u64 {
        let series = format!(r#"controller_runtime_reconcile_total{{controller="{name}"}}"#);
        self.metrics().get(&series).unwrap_or_default() as u64
    }
}
