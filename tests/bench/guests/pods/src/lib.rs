//! Reads each Pod whole, as a typed object.

use std::time::Duration;

use pintle_sdk::{k8s_openapi::api::core::v1::Pod, prelude::*};

const HEARTBEAT: Duration = Duration::from_millis(1);

#[controller]
fn pods() -> Controller {
    Controller::of::<Pod>(read)
}

fn read(_: &Context, pod: &Pod) -> Result<Action> {
    if pod.status.as_ref().and_then(|status| status.phase.as_deref()) != Some("Running") {
        return Err(Error::new("NotRunning", "every Pod of the benchmark runs"));
    }
    if pod.annotation("bench.pintle.dev/heartbeat").is_none() {
        return Ok(Action::Done);
    }
    runtime::info(&format!("heartbeat at {}", runtime::now().as_nanosecond()));
    Ok(Action::RequeueAfter(HEARTBEAT))
}
