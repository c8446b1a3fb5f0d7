//! Takes the API server's requests, over TLS. It has threads of its own, so that busy reconcilers cannot delay it.

use std::{
    collections::{BTreeSet, HashSet},
    convert::Infallible,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use pintle_core::{Digest, HookRole};
use pintle_kube::files;
use pintle_runtime::hooks::registration::HookRoute;
use smol_str::SmolStr;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, SemaphorePermit, watch},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{admission, conversion, outcome::Rejection, tls};
use crate::Host;

/// As in controller-runtime: two objects of the API server's 3 MiB, and the rest of the request.
const MAX_ADMISSION_BYTES: usize = 7 << 20;
/// A conversion may be of a whole list.
const MAX_CONVERSION_BYTES: usize = 64 << 20;
/// Of all admission requests together, and as much of conversions.
const MAX_BYTES_IN_FLIGHT: usize = 128 << 20;
const MAX_THREADS: usize = 4;
/// For a handshake, and for a request's body.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection. If we closed one first, a request could be lost in it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// The API server waits no longer for any request.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
/// The API server may learn of a new webhook configuration before this replica does.
const TOKEN_WAIT: Duration = Duration::from_secs(1);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Server {
    host: Arc<Host>,
    pub certificate: Arc<tls::Current>,
    /// The registered controllers that this replica has had. If one is gone, its registration is about to go.
    pub known: Mutex<BTreeSet<SmolStr>>,
    /// As digests, so that the time of a comparison tells nothing.
    tokens: watch::Sender<HashSet<Digest>>,
    admission_room: Semaphore,
    conversion_room: Semaphore,
    is_draining: AtomicBool,
    stopping: CancellationToken,
    connections: TaskTracker,
}

impl Server {
    pub fn start(host: Arc<Host>, listener: TcpListener) -> anyhow::Result<Arc<Self>> {
        let (certificate, known, tokens, is_draining, stopping, connections) = Default::default();
        let [admission_room, conversion_room] = [MAX_BYTES_IN_FLIGHT; 2].map(Semaphore::new);
        let server = Arc::new(Self {
            host,
            certificate,
            known,
            tokens,
            admission_room,
            conversion_room,
            is_draining,
            stopping,
            connections,
        });
        let threads = thread::available_parallelism()?.get().min(MAX_THREADS);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("webhook")
            .enable_all()
            .build()?;
        {
            let (acceptor, _inside) = (tls::acceptor(server.certificate.clone())?, runtime.enter());
            let listener = TcpListener::from_std(listener.into_std()?)?;
            pintle_supervisor::spawn("serves the webhooks", server.clone().accept(listener, acceptor));
        }
        // Informers that a hook has started run on it, and reconcilers share those. So it lasts as long as the process.
        std::mem::forget(runtime);
        Ok(server)
    }

    /// An API server may still call with an earlier one, so none is taken out.
    pub fn accept_token(&self, token: &str) {
        self.tokens.send_if_modified(|tokens| tokens.insert(Digest::of(token.as_bytes())));
    }

    pub fn begin_drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        self.connections.close();
        drop(timeout(STOP_TIMEOUT, self.connections.wait()).await);
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, acceptor: TlsAcceptor) {
        let slots = Arc::new(Semaphore::new(files::requests_at_once()));
        let next = async || (slots.clone().acquire_owned().await, listener.accept().await);
        while let Some((slot, accepted)) = self.stopping.run_until_cancelled(next()).await {
            let Ok((stream, _)) = accepted else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let (server, acceptor) = (self.clone(), acceptor.clone());
            self.connections.spawn(async move {
                server.serve(&acceptor, stream).await;
                drop(slot);
            });
        }
    }

    async fn serve(&self, acceptor: &TlsAcceptor, stream: TcpStream) {
        drop(stream.set_nodelay(true));
        let stream = match timeout(READ_TIMEOUT, acceptor.accept(stream)).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) => return tracing::debug!("a webhook's TLS handshake failed: {error}"),
            Err(_) => return,
        };
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.respond(request).await) });
        let mut builder = http1::Builder::new();
        let connection = builder
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection);
        if self.stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            drop(connection.await);
        }
    }

    async fn respond(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let (status, content_type, body) = match self.answer(request).await {
            Ok(review) => (StatusCode::OK, "application/json", review),
            Err(Rejection(status, message)) => (status, "text/plain; charset=utf-8", message + "\n"),
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        if self.is_draining.load(Ordering::Relaxed) {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<String, Rejection> {
        let unknown = |()| Rejection::new(StatusCode::NOT_FOUND, "a webhook's path is /PREFIX/ROLE/CONTROLLER/SUBJECT");
        let route: HookRoute = request.uri().path().parse().map_err(unknown)?;
        if request.method() != Method::POST {
            return Err(Rejection::new(StatusCode::METHOD_NOT_ALLOWED, "a webhook takes only POST"));
        }
        // A converter reads nothing, so its answers tell no more than its code does.
        if route.role != HookRole::Convert {
            self.authenticate(HookRoute::prefix_in(request.uri().path())).await?;
        }
        let late = |_| Rejection::new(StatusCode::REQUEST_TIMEOUT, format_args!("the body took over {READ_TIMEOUT:?}"));
        let (body, _room) = timeout(READ_TIMEOUT, self.read(request.into_body(), route.role)).await.map_err(late)??;
        let plugin = self.host.find(&route.controller).map(|controller| controller.plugin.clone());
        match (route.role, plugin) {
            (HookRole::Convert, Some(plugin)) => conversion::review(&plugin, &route, &body).await,
            (_, Some(plugin)) => admission::review(&plugin, &route, &body).await,
            (HookRole::Mutate | HookRole::Validate, None) if self.known.lock().contains(&route.controller) => {
                admission::wave_through(&body)
            }
            (_, None) => Err(Rejection::not_loaded(&route.controller)),
        }
    }

    async fn authenticate(&self, token: &str) -> Result<(), Rejection> {
        let (token, mut tokens) = (Digest::of(token.as_bytes()), self.tokens.subscribe());
        let is_known =
            timeout(TOKEN_WAIT, tokens.wait_for(|tokens| tokens.contains(&token))).await.is_ok_and(|it| it.is_ok());
        let refusal = || Rejection::new(StatusCode::FORBIDDEN, "the path lacks the token of the webhook configuration");
        is_known.then_some(()).ok_or_else(refusal)
    }

    /// Takes room as the bytes arrive, so that a length that is only announced holds none.
    async fn read(&self, mut body: Incoming, role: HookRole) -> Result<(Vec<u8>, Vec<SemaphorePermit<'_>>), Rejection> {
        let (limit, free) = match role {
            HookRole::Convert => (MAX_CONVERSION_BYTES, &self.conversion_room),
            HookRole::Mutate | HookRole::Validate => (MAX_ADMISSION_BYTES, &self.admission_room),
        };
        let (mut bytes, mut room) = (Vec::new(), Vec::new());
        loop {
            if bytes.len() as u64 + body.size_hint().lower() > limit as u64 {
                let message = format!("the request is larger than the limit of {} MiB", limit >> 20);
                return Err(Rejection(StatusCode::PAYLOAD_TOO_LARGE, message));
            }
            let Some(frame) = body.frame().await else { return Ok((bytes, room)) };
            let Ok(data) = frame.map_err(Rejection::malformed)?.into_data() else { continue };
            let busy =
                |_| Rejection::new(StatusCode::TOO_MANY_REQUESTS, "the host has too many large requests in flight");
            room.push(free.try_acquire_many(data.len() as u32).map_err(busy)?);
            bytes.extend_from_slice(&data);
        }
    }
}
