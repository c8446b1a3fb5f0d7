//! A proxy between a host and the API server that breaks the requests that a test picks.
//!
//! The host speaks plain HTTP/1.1 to it, so it can tell which request a connection carries. Apart
//! from that it only moves bytes, and its faults are those of a network.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{mpsc, watch},
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep_until},
};
use tokio_rustls::TlsConnector;

use super::{Cluster, User, json, runtime};

/// Each fault takes a pattern: words that must all occur in the request's method and URI, such as
/// `"widgets watch=true"` or `"PUT leases"`. The empty pattern matches everything. A fault hits
/// requests under way and new ones, until `heal`.
pub struct Proxy {
    address: SocketAddr,
    state: watch::Sender<State>,
    task: AbortHandle,
}

#[derive(Default)]
struct State {
    rules: Vec<Rule>,
    /// The method and URI of every request so far. A request goes by its index here.
    requests: Vec<String>,
}

struct Rule {
    pattern: String,
    fault: Fault,
    /// Later requests are spared.
    before: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Cut,
    CutAfter(usize),
    Freeze,
    Delay(Duration),
    Answer(u16),
}

impl Proxy {
    pub fn to(cluster: &Cluster) -> Self {
        let listener = runtime().block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let listener = listener.unwrap();
        let address = listener.local_addr().unwrap();
        let state = watch::Sender::new(State::default());
        let serving = serve(listener, cluster.address(), trusting(cluster), state.clone());
        let task = runtime().spawn(serving).abort_handle();
        Self { address, state, task }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The text of a kubeconfig that leads through this proxy.
    pub fn kubeconfig(&self, user: &User) -> String {
        let server = format!("http://{}", self.address);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": user.name}}],
            "clusters": [{"name": "proxy", "cluster": {"server": server}}],
            "users": [{"name": user.name, "user": {"token": user.token}}],
        });
        config.to_string()
    }

    /// Closes the connection. A new request does not reach the server.
    pub fn cut(&self, pattern: &str) {
        self.add(pattern, Fault::Cut);
    }

    /// Closes the connection once this many bytes of the answer have passed. With 0, the server
    /// acts on a request and the client never learns of it.
    pub fn cut_after(&self, pattern: &str, bytes: usize) {
        self.add(pattern, Fault::CutAfter(bytes));
    }

    /// Keeps the connection open, and holds back all that is sent either way.
    pub fn freeze(&self, pattern: &str) {
        self.add(pattern, Fault::Freeze);
    }

    /// Makes all that the server sends arrive this much later.
    pub fn delay(&self, pattern: &str, delay: Duration) {
        self.add(pattern, Fault::Delay(delay));
    }

    /// Answers new requests in the server's stead, with this code and `Retry-After: 1`. A 200 has no body.
    pub fn answer(&self, pattern: &str, code: u16) {
        self.add(pattern, Fault::Answer(code));
    }

    /// Limits the faults so far to the requests so far: a frozen watch stays so, a new one works.
    pub fn spare_new_requests(&self) {
        self.state.send_modify(|state| {
            for rule in &mut state.rules {
                rule.before = rule.before.min(state.requests.len());
            }
        });
    }

    /// Ends all faults. What was frozen flows again.
    pub fn heal(&self) {
        self.state.send_modify(|state| state.rules.clear());
    }

    /// The method and URI of each matching request so far, whether or not it got through.
    pub fn requests(&self, pattern: &str) -> Vec<String> {
        let mut requests = self.state.borrow().requests.clone();
        requests.retain(|request| matches(pattern, request));
        requests
    }

    fn add(&self, pattern: &str, fault: Fault) {
        let rule = Rule { pattern: pattern.into(), fault, before: usize::MAX };
        self.state.send_modify(|state| state.rules.push(rule));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn matches(pattern: &str, request: &str) -> bool {
    pattern.split(' ').all(|word| request.contains(word))
}

fn trusting(cluster: &Cluster) -> TlsConnector {
    let mut roots = rustls::RootCertStore::empty();
    let ca = CertificateDer::from_pem_slice(cluster.ca().as_bytes());
    roots.add(ca.unwrap()).unwrap();
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
    let config = rustls::ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots);
    Arc::new(config.with_no_client_auth()).into()
}

async fn serve(listener: TcpListener, server: SocketAddr, tls: TlsConnector, state: watch::Sender<State>) {
    // Aborting this task drops the set, which ends the connections.
    let mut connections = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await.unwrap();
        let connection = Connection { state: state.clone(), request: watch::Sender::new(None) };
        connections.spawn(connection.run(client, server, tls.clone()));
    }
}

struct Connection {
    state: watch::Sender<State>,
    /// The last request that the client began here.
    request: watch::Sender<Option<usize>>,
}

impl Connection {
    async fn run(self, client: TcpStream, server: SocketAddr, tls: TlsConnector) -> io::Result<()> {
        let upstream = TcpStream::connect(server).await?;
        upstream.set_nodelay(true)?;
        client.set_nodelay(true)?;
        let upstream = tls.connect(server.ip().into(), upstream).await?;
        let (from_client, to_client) = client.into_split();
        let (from_server, to_server) = tokio::io::split(upstream);
        let (answers, queued) = mpsc::unbounded_channel();
        tokio::select! {
            biased;
            () = self.until(|faults| faults.contains(&Fault::Cut)) => Ok(()),
            end = self.forward_requests(from_client, to_server, &answers) => end,
            end = self.deliver_answers(queued, to_client) => end,
            never = queue_answers(from_server, &answers) => never,
        }
    }

    async fn forward_requests(
        &self,
        mut client: impl AsyncRead + Unpin,
        mut server: impl AsyncWrite + Unpin,
        answers: &mpsc::UnboundedSender<Chunk>,
    ) -> io::Result<()> {
        let mut answered = false;
        loop {
            let bytes = read_some(&mut client).await;
            if bytes.is_empty() {
                return Ok(());
            }
            if let Some(line) = request_line(&bytes) {
                self.state.send_modify(|state| {
                    self.request.send_replace(Some(state.requests.len()));
                    state.requests.push(line.into());
                });
                answered = self.faults().into_iter().any(|fault| match fault {
                    Fault::Answer(code) => answers.send(refusal(code)).is_ok(),
                    _ => false,
                });
            }
            self.until(flowing).await;
            if !answered {
                server.write_all(&bytes).await?;
                server.flush().await?;
            }
        }
    }

    async fn deliver_answers(
        &self,
        mut queued: mpsc::UnboundedReceiver<Chunk>,
        mut client: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let (mut request, mut sent) = (None, 0);
        while let Some((arrived, bytes)) = queued.recv().await {
            if request != *self.request.borrow() {
                (request, sent) = (*self.request.borrow(), 0);
            }
            let mut allowed = bytes.len();
            for fault in self.faults() {
                match fault {
                    Fault::Delay(delay) => sleep_until(arrived + delay).await,
                    Fault::CutAfter(limit) => allowed = allowed.min(limit.saturating_sub(sent)),
                    _ => {}
                }
            }
            self.until(flowing).await;
            client.write_all(&bytes[..allowed]).await?;
            sent += allowed;
            if bytes.is_empty() || allowed < bytes.len() {
                break;
            }
        }
        Ok(())
    }

    fn faults(&self) -> Vec<Fault> {
        let Some(request) = *self.request.borrow() else {
            return Vec::new();
        };
        let state = self.state.borrow();
        let line = &state.requests[request];
        let hits = |rule: &&Rule| request < rule.before && matches(&rule.pattern, line);
        let rules = state.rules.iter().filter(hits);
        rules.map(|rule| rule.fault).collect()
    }

    async fn until(&self, condition: impl Fn(&[Fault]) -> bool) {
        let mut changes = self.state.subscribe();
        while !condition(&self.faults()) {
            changes.changed().await.unwrap();
        }
    }
}

fn flowing(faults: &[Fault]) -> bool {
    !faults.contains(&Fault::Freeze) && !faults.contains(&Fault::Cut)
}

/// Bytes from the server, and when they came. No bytes: it has closed the connection.
type Chunk = (Instant, Vec<u8>);

/// Never returns, because the server's closing must wait its turn in the queue too.
async fn queue_answers(mut server: impl AsyncRead + Unpin, answers: &mpsc::UnboundedSender<Chunk>) -> io::Result<()> {
    loop {
        let bytes = read_some(&mut server).await;
        let closed = bytes.is_empty();
        if answers.send((Instant::now(), bytes)).is_err() || closed {
            return std::future::pending().await;
        }
    }
}

/// Empty once the peer has gone, in whatever way.
async fn read_some(from: &mut (impl AsyncRead + Unpin)) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(32 * 1024);
    let _ = from.read_buf(&mut bytes).await;
    bytes
}

/// The method and URI, if these bytes begin a request. Clients wait for an answer before they send
/// the next request, so one never begins in the middle of a read.
fn request_line(bytes: &[u8]) -> Option<&str> {
    let end = memchr::memchr(b'\r', bytes)?;
    str::from_utf8(&bytes[..end]).ok()?.strip_suffix(" HTTP/1.1")
}

fn refusal(code: u16) -> Chunk {
    let phrase = http::StatusCode::from_u16(code).unwrap().canonical_reason();
    let phrase = phrase.unwrap_or_default();
    let status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": phrase.replace(' ', ""),
        "message": "the fault proxy refused the request",
    });
    let body = if code == 200 { String::new() } else { status.to_string() };
    let answer = format!(
        "HTTP/1.1 {code} {phrase}\r\nContent-Type: application/json\r\nRetry-After: 1\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    (Instant::now(), answer.into())
}
