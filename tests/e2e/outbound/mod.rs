//! What a plugin may reach beyond its grants: servers in `allowedHosts`, and named secrets.

mod http;
mod secrets;
mod wasi_http;

use crate::rig::*;

/// Of a request's body, and of a response's.
const MAX_BODY_BYTES: usize = 8 << 20;

/// The reason of each result that is an error, and the status of each that is a response.
fn outcomes(results: &Value) -> Value {
    let outcome = |result: &Value| result.get("error").unwrap_or(&result["status"]).clone();
    results.as_array().unwrap().iter().map(outcome).collect()
}
