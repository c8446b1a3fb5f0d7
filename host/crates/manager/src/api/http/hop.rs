//! One request on the wire: a guest's, once it is checked, or the one that a redirect asks for.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use pintle_core::{ApiError, reason};
use pintle_runtime::api::http::{HttpRequest, HttpResponse, MAX_BODY_BYTES, MAX_HEAD_BYTES, MAX_HEADERS};
use reqwest::Url;
use wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS;

/// All that follows a redirect to another origin. Any other header may be an API's own kind of key.
const HARMLESS_HEADERS: [HeaderName; 3] = [header::ACCEPT, header::ACCEPT_LANGUAGE, header::USER_AGENT];

pub(super) struct Hop {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Hop {
    pub fn new(request: HttpRequest) -> Result<Self, ApiError> {
        check_size(&request)?;
        let method = request.method.parse().ok().filter(|_| !request.method.eq_ignore_ascii_case("CONNECT"));
        let method = method.ok_or_else(|| ApiError::invalid("the method is malformed, or is CONNECT"))?;
        let url = Url::parse(&request.url)
            .map_err(|cause| ApiError::invalid(format_args!("the URL is malformed: {cause}")))?;
        check_url(&url)?;
        Ok(Self { method, headers: headers(&request.headers, &url)?, url, body: request.body })
    }

    /// The request that `response` redirects to. None if it is no redirect, or one that the guest
    /// must judge: to a URL that cannot be sent to, or one that would take the body to another origin.
    pub fn after(mut self, response: &HttpResponse) -> Option<Self> {
        let becomes_get = match response.status {
            301 | 302 => self.method == Method::POST,
            303 => self.method != Method::HEAD,
            307 | 308 => false,
            _ => return None,
        };
        let (_, location) = response.headers.iter().find(|(name, _)| name == "location")?;
        let url = self.url.join(location).ok().filter(|url| check_url(url).is_ok())?;
        if becomes_get {
            (self.method, self.body) = (Method::GET, Bytes::new());
            self.headers.remove(header::CONTENT_TYPE);
        }
        if url.origin() == self.url.origin() {
            return Some(Self { url, ..self });
        }
        let harmless = self.headers.iter().filter(|(name, _)| HARMLESS_HEADERS.contains(name));
        let headers = harmless.map(|(name, value)| (name.clone(), value.clone())).collect();
        self.body.is_empty().then_some(Self { url, headers, ..self })
    }
}

/// Such as `https://example.com:8443`, which is also the entry that would allow it.
pub(super) fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

fn check_size(HttpRequest { method, url, headers, body, .. }: &HttpRequest) -> Result<(), ApiError> {
    let header_bytes: usize = headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    let sizes = [
        (body.len(), MAX_BODY_BYTES, "bytes of body"),
        (method.len() + url.len() + header_bytes, MAX_HEAD_BYTES, "bytes of URL and headers"),
        (headers.len(), MAX_HEADERS, "headers"),
    ];
    sizes.into_iter().find(|(size, limit, _)| size > limit).map_or(Ok(()), |(_, limit, unit)| {
        Err(ApiError::new(reason::LIMIT_EXCEEDED, format_args!("a request may have {limit} {unit}")))
    })
}

fn check_url(url: &Url) -> Result<(), ApiError> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err(ApiError::invalid("the URL must start with http:// or https://"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(ApiError::invalid("the URL has a user or a password; put them in a header"));
    }
    Ok(())
}

fn headers(given: &[(String, String)], url: &Url) -> Result<HeaderMap, ApiError> {
    let mut headers = HeaderMap::new();
    for (index, (name, value)) in given.iter().enumerate() {
        let invalid = |flaw: &str| ApiError::invalid(format_args!("headers[{index}] {flaw}"));
        let name: HeaderName = name.parse().map_err(|_| invalid("has a malformed name"))?;
        if name == header::HOST {
            // Servers that share an address are told apart by it, so another would lead off the list.
            if !Url::parse(&format!("{}://{value}", url.scheme())).is_ok_and(|named| named.origin() == url.origin()) {
                return Err(invalid("names another host than the URL does"));
            }
        } else if DEFAULT_FORBIDDEN_HEADERS.contains(&name) {
            return Err(invalid("is about the connection, which is the host's to manage"));
        } else if name != header::CONTENT_LENGTH {
            let value = HeaderValue::from_str(value).map_err(|_| invalid("has a line break or a control character"))?;
            headers.append(name, value);
        }
    }
    Ok(headers)
}
