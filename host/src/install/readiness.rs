//! Waits for a host to say what it has made of a Controller's generation.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use pintle_core::status::reason;
use pintle_kube::Client;
use serde_json::Value;

use super::Installed;

pub const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Those that pass when RBAC, discovery or the API server has caught up with the install.
const PASSING: [&str; 5] = [
    reason::ACCOUNT_FORBIDDEN,
    reason::HOST_FORBIDDEN,
    reason::NO_HOST,
    pintle_core::reason::UNKNOWN_KIND,
    pintle_core::reason::UNREACHABLE,
];
/// The host tries these again. So for a generation that was there before, they may be old news.
const RETRIED: [&str; 4] = [reason::FETCH_FAILED, reason::INVALID_ARTIFACT, reason::UNTRUSTED, reason::COMPILE_FAILED];

pub(super) struct Wait<'a> {
    pub client: &'a Client,
    pub name: &'a str,
    pub generation: i64,
    pub is_new_generation: bool,
    pub deadline: Instant,
}

impl Wait<'_> {
    /// Returns the `Ready` condition once `is_done` takes it. `tell` gets each other state once.
    pub async fn until(
        &self,
        is_done: impl AsyncFn(&Value) -> anyhow::Result<bool>,
        tell: &impl Fn(&str),
    ) -> anyhow::Result<Value> {
        let mut state = "no host has taken it up; is one running, and does its selector match?".to_owned();
        while Instant::now() < self.deadline {
            let installed =
                Installed::find(self.client, self.name).await?.context("the Controller was deleted during the wait")?;
            let (metadata, status) = (&installed.object["metadata"], &installed.object["status"]);
            ensure!(metadata["generation"] == self.generation, "the Controller was changed during the wait");
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            let ready = conditions.find(|it| it["type"] == "Ready" && it["observedGeneration"] == self.generation);
            if let Some(ready) = ready {
                if is_done(ready).await? {
                    return Ok(ready.clone());
                }
                let [why, message] = ["reason", "message"].map(|field| ready[field].as_str().unwrap_or_default());
                let may_pass = reason::is_progress(why)
                    || PASSING.contains(&why)
                    || (RETRIED.contains(&why) && !self.is_new_generation);
                let earlier = std::mem::replace(&mut state, format!("{why}: {message}"));
                ensure!(may_pass || ready["status"] == "True", "{state}");
                if state != earlier {
                    tell(&state);
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        bail!("--timeout has passed: {state}")
    }
}
