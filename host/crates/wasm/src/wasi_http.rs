//! `wasi:http/outgoing-handler`, by way of the host API's `http`, so that the same rules hold for it.
//!
//! Nothing streams: a request is sent once its body is finished, and a response comes whole.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use pintle_core::{ApiError, reason};
use pintle_runtime::api::{
    HostApi, Level,
    http::{HttpOptions, HttpRequest, HttpResponse, MAX_BODY_BYTES, MAX_HEAD_BYTES, header_texts},
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::Instrument;
use wasmtime::component::ResourceTable;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks};

use crate::limits::MAX_WASI_EXCHANGES;

/// Of one write to a request's body. The host buffers two for each body that is not being sent yet.
const CHUNK_BYTES: usize = 64 << 10;

type Pending<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

/// One instance's side of `wasi:http`.
pub(crate) struct Outgoing {
    context: WasiHttpCtx,
    sender: Sender,
}

struct Sender {
    /// None unless a reconcile is running.
    api: Option<Arc<dyn HostApi>>,
    /// An exchange holds a permit until the host has let go of its response.
    room: Arc<Semaphore>,
}

impl Outgoing {
    pub fn new() -> Self {
        let mut context = WasiHttpCtx::new();
        context.set_field_size_limit(MAX_HEAD_BYTES);
        Self { context, sender: Sender { api: None, room: Arc::new(Semaphore::new(MAX_WASI_EXCHANGES)) } }
    }

    pub fn view<'a>(&'a mut self, api: Option<Arc<dyn HostApi>>, table: &'a mut ResourceTable) -> WasiHttpCtxView<'a> {
        self.sender.api = api;
        WasiHttpCtxView { hooks: &mut self.sender, table, ctx: &mut self.context }
    }

    pub fn end_call(&mut self) {
        self.sender.api = None;
    }

    /// Dropping the instance ends these, so that none outlives its call.
    pub fn has_open_exchanges(&self) -> bool {
        self.sender.room.available_permits() < MAX_WASI_EXCHANGES
    }
}

impl WasiHttpHooks for Sender {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(Response<WasiBody>, Pending<()>)> {
        let (api, permit) = (self.api.clone(), self.room.clone().try_acquire_owned());
        let exchange = async move {
            let api = api.ok_or(Error::HttpRequestDenied)?;
            let permit = permit.map_err(|_| Error::ConnectionLimitReached)?;
            let request = gather(request, options.unwrap_or_default()).await?;
            let response = api.http(request).await.map_err(|error| error_code(&*api, error))?;
            let nothing_more: Pending<()> = Box::new(async { Ok(()) });
            Ok((hand_over(response, permit)?, nothing_more))
        };
        Box::new(exchange.in_current_span())
    }

    fn set_host_header(&mut self) -> bool {
        false
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        CHUNK_BYTES
    }
}

async fn gather(request: Request<WasiBody>, options: RequestOptions) -> Result<HttpRequest, Error> {
    let (head, mut frames) = request.into_parts();
    let mut body = Vec::new();
    while let Some(frame) = frames.frame().await {
        body.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if body.len() > MAX_BODY_BYTES {
            return Err(Error::HttpRequestBodySize(Some(body.len() as u64)));
        }
    }
    let timeout = options.first_byte_timeout.map(|wait| wait + options.connect_timeout.unwrap_or_default());
    Ok(HttpRequest {
        method: head.method.to_string(),
        url: head.uri.to_string(),
        headers: header_texts(&head.headers),
        body: body.into(),
        // Clients of this interface expect to see redirects, and to follow them themselves.
        options: HttpOptions { timeout_ms: timeout.map(|it| it.as_millis() as u64), follow_redirects: Some(false) },
    })
}

fn hand_over(response: HttpResponse, permit: OwnedSemaphorePermit) -> Result<Response<WasiBody>, Error> {
    struct Held {
        body: Bytes,
        _permit: OwnedSemaphorePermit,
    }
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.body
        }
    }
    let body = Full::new(Bytes::from_owner(Held { body: response.body, _permit: permit }));
    let head = Response::builder().status(response.status);
    let head = response.headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
    head.body(body.map_err(Error::from).boxed_unsync()).map_err(|_| Error::HttpProtocolError)
}

/// Most of WASI's codes have no room for a cause, so that goes to the log.
fn error_code(api: &dyn HostApi, error: ApiError) -> Error {
    api.log(Level::Warn, &format!("an HTTP request failed: {}", error.message), &[]);
    match error.reason.as_str() {
        reason::NOT_GRANTED | reason::NOT_LEADER => Error::HttpRequestDenied,
        reason::UNREACHABLE => Error::DestinationUnavailable,
        _ => Error::InternalError(Some(error.to_string())),
    }
}
