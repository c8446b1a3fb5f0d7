//! HTTP to servers outside the cluster. Each hop checks `allowedHosts` and that this host runs the key.
//!
//! A path, a query or a header may hold a credential, so errors name a URL's origin and no more.

mod client;
mod hop;

use std::time::Duration;

use hop::{Hop, origin};
use pintle_core::{ApiError, reason};
use pintle_runtime::api::http::{HttpRequest, HttpResponse};

use super::call::Call;

const MAX_REDIRECTS: usize = 5;

pub(super) async fn send(call: &Call, request: HttpRequest) -> Result<HttpResponse, ApiError> {
    let result = within_deadline(call, request).await;
    call.plugin.metrics.count_http_request(&result);
    result
}

async fn within_deadline(call: &Call, request: HttpRequest) -> Result<HttpResponse, ApiError> {
    let options = request.options;
    let limit = options.timeout_ms.map_or(call.plugin.services.timers.http_timeout, Duration::from_millis);
    let first = Hop::new(request)?;
    let origin = origin(&first.url);
    let span = call.span.http_request(&first.method, &first.url);
    let answered = tokio::time::timeout(limit, follow(call, first, options.follow_redirects.unwrap_or(true))).await;
    let late = |_| Err(ApiError::new(reason::UNREACHABLE, format_args!("{origin} did not answer within {limit:?}")));
    span.end_http_request(answered.unwrap_or_else(late))
}

async fn follow(call: &Call, mut hop: Hop, follows_redirects: bool) -> Result<HttpResponse, ApiError> {
    for redirects in 0..=MAX_REDIRECTS {
        if !call.plugin.permissions.allows_url(&call.version.spec, &hop.url) {
            let (origin, whence) = (origin(&hop.url), if redirects > 0 { ", to which a redirect leads" } else { "" });
            let message = format_args!("not granted: the manifest's allowedHosts lack {origin}{whence}");
            return Err(ApiError::new(reason::NOT_GRANTED, message));
        }
        let client = client::for_url(&hop.url).await?;
        let response = call.guard(client::exchange(client, &hop)).await?;
        match hop.after(&response).filter(|_| follows_redirects) {
            Some(next) => hop = next,
            None => return Ok(response),
        }
    }
    Err(ApiError::new(reason::LIMIT_EXCEEDED, format_args!("a request may follow {MAX_REDIRECTS} redirects")))
}
