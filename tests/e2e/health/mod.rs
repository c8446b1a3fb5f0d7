//! A host is healthy or out of the way, stays within its resources, and lets in only its own.

mod admin;
mod files;
mod leader;
mod memory;
mod output;

use crate::rig::*;

/// The code and body of an answer from a host that the rig does not know the address of, or to unusual headers.
fn get(url: &str, headers: &[(&str, &str)]) -> (u16, String) {
    let request = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap().get(url);
    fetch(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value))).unwrap()
}
