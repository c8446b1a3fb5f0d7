//! A server on loopback for plugins to send HTTP to. It remembers every request.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    Router,
    extract::Request,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    serve::Listener,
};
use parking_lot::Mutex;
use rustls::{ServerConfig, crypto::CryptoProvider, pki_types::PrivatePkcs8KeyDer};
use tokio::{
    net::{TcpListener, TcpStream},
    task::AbortHandle,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::runtime;

pub struct WebServer {
    /// Such as `127.0.0.1:4321`.
    pub authority: String,
    /// In PEM. Empty without TLS.
    pub certificate: String,
    visits: Arc<Mutex<Vec<Visit>>>,
    /// Each request that is left hanging holds a clone.
    hanging: Arc<()>,
    task: AbortHandle,
}

#[derive(Clone, Debug)]
pub struct Visit {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Visit {
    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

/// What a server answers unless a test gives its own function. None leaves the request hanging.
fn standard(visit: &Visit) -> Option<Response> {
    let (path, query) = visit.target.split_once('?').unwrap_or((&visit.target, ""));
    let status = |code: &str| code.parse::<StatusCode>().unwrap();
    Some(match path.split('/').collect::<Vec<_>>()[1..] {
        ["hang"] => return None,
        ["status", code] => status(code).into_response(),
        ["bytes", count] => "x".repeat(count.parse().unwrap()).into_response(),
        ["redirect", code] => (status(code), [("location", query)]).into_response(),
        ["loop"] => (StatusCode::FOUND, [("location", "/loop")]).into_response(),
        _ => ([("X-Greeting", "hi")], "hello").into_response(),
    })
}

impl WebServer {
    /// Knows `/hang`, `/status/CODE`, `/bytes/COUNT`, `/redirect/CODE?LOCATION` and `/loop`, and
    /// says `hello` to the rest.
    pub fn plain() -> Self {
        Self::serve(bind(), String::new(), standard)
    }

    /// The same, with a certificate that it signed itself. A cluster must have been started first.
    pub fn with_tls() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config = ServerConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key.into());
        Self::serve(Tls(bind(), Arc::new(config.unwrap()).into()), made.cert.pem(), standard)
    }

    pub fn answering(answer: impl Fn(&Visit) -> Response + Send + Sync + 'static) -> Self {
        Self::serve(bind(), String::new(), move |visit| Some(answer(visit)))
    }

    fn serve(
        listener: impl Listener<Addr = SocketAddr>,
        certificate: String,
        answer: impl Fn(&Visit) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        let (visits, hanging) = (Arc::<Mutex<Vec<Visit>>>::default(), Arc::new(()));
        let (answer, seen, hold) = (Arc::new(answer), visits.clone(), Arc::downgrade(&hanging));
        let router = Router::new().fallback(move |request: Request| async move {
            let (head, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default().into();
            let visit =
                Visit { method: head.method.to_string(), target: head.uri.to_string(), headers: head.headers, body };
            seen.lock().push(visit.clone());
            if let Some(response) = answer(&visit) {
                return response;
            }
            let _until_the_client_goes = hold.upgrade();
            std::future::pending::<Response>().await
        });
        let authority = listener.local_addr().unwrap().to_string();
        let task = runtime().spawn(async move { axum::serve(listener, router).await }).abort_handle();
        Self { authority, certificate, visits, hanging, task }
    }

    pub fn url(&self, target: &str) -> String {
        let scheme = if self.certificate.is_empty() { "http" } else { "https" };
        format!("{scheme}://{}{target}", self.authority)
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.visits.lock().clone()
    }

    /// Each request so far, as `METHOD TARGET`.
    pub fn log(&self) -> Vec<String> {
        self.visits.lock().iter().map(|visit| format!("{} {}", visit.method, visit.target)).collect()
    }

    /// How many clients still wait for `/hang`.
    pub fn hanging(&self) -> usize {
        Arc::strong_count(&self.hanging) - 1
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn bind() -> TcpListener {
    runtime().block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap()
}

struct Tls(TcpListener, TlsAcceptor);

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
