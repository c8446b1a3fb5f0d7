//! Reaches the admin endpoint of a running host: at an address, or in a cluster by way of its API server.

mod replica;
mod tunnel;

use std::{error::Error, fmt, time::Duration};

use anyhow::Context;
use futures::future::join_all;
use pintle_core::Timers;
use pintle_kube::Client;
use pintle_manager::debug::admin;
use replica::Replica;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::de::DeserializeOwned;
use tokio::{net::TcpStream, time::sleep};
use tunnel::Tunnel;

use super::{kubeconfig::KubeconfigArgs, stdout::note};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For a question that the host answers at once, or after one request of its own.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// A diff may rightly take long, so the host is asked for a sign of life meanwhile.
const PING_PERIOD: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub(super) struct AdminArgs {
    /// The host's --admin-bind-address [default: 127.0.0.1:8082 if something listens there and none of the
    /// next four flags is given; else the leader in the cluster, by port-forwarding]
    #[arg(long, value_name = "ADDRESS", env = "PINTLE_ADMIN")]
    admin: Option<String>,

    #[command(flatten)]
    pub kubeconfig: KubeconfigArgs,

    /// Where the host's Lease and Pods are [default: the context's namespace, or else pintle-system]
    #[arg(long, value_name = "NAMESPACE")]
    leader_election_namespace: Option<String>,

    /// The name of the host's Lease [default: pintle]
    #[arg(long, value_name = "NAME")]
    leader_election_id: Option<String>,
}

pub(super) struct Admin {
    client: reqwest::Client,
    address: String,
    tunnel: Option<Tunnel>,
}

/// A refusal by a replica, for a key that another may have.
#[derive(Debug)]
pub(super) struct Misdirected(String);

impl fmt::Display for Misdirected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for Misdirected {}

/// Where one host is.
#[derive(Clone)]
pub(super) enum HostLocation {
    Address(String),
    Pod(Client, Box<Replica>),
}

impl HostLocation {
    pub fn connect(&self) -> anyhow::Result<Admin> {
        match self {
            Self::Address(address) => {
                Ok(Admin { client: http_client().build()?, address: address.clone(), tunnel: None })
            }
            Self::Pod(client, replica) => {
                let tunnel = Tunnel::open(client.clone(), Replica::clone(replica))?;
                let address = format!("127.0.0.1:{}", tunnel.port());
                Ok(Admin { client: http_client().unix_socket(tunnel.socket()).build()?, address, tunnel: Some(tunnel) })
            }
        }
    }

    pub fn pod(&self) -> Option<&str> {
        match self {
            Self::Address(_) => None,
            Self::Pod(_, replica) => Some(&replica.pod),
        }
    }

    /// All the hosts of its installation. Of a host at an address, no others are known.
    pub async fn with_peers(&self) -> anyhow::Result<Vec<Self>> {
        let Self::Pod(client, replica) = self else { return Ok(vec![self.clone()]) };
        let replicas = replica.with_peers(client).await?;
        Ok(replicas.into_iter().map(|replica| Self::Pod(client.clone(), replica.into())).collect())
    }

    /// The other replicas, for a question about a sharded controller. If they cannot be found, it says so and gives none.
    pub async fn others(&self) -> Vec<Self> {
        let all = self.with_peers().await.inspect_err(|error| note(&format!("asking only the leader: {error:#}")));
        all.into_iter().flatten().filter(|peer| peer.pod() != self.pod()).collect()
    }

    /// The answers of [`Self::others`]. It names each that gives none.
    pub async fn ask_others<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Vec<T> {
        let ask = async |other: &Self| anyhow::Ok(other.connect()?.get(path, query).await?.0);
        let answers = join_all(self.others().await.iter().map(ask)).await.into_iter();
        answers
            .filter_map(|it| it.inspect_err(|error| note(&format!("a replica is left out: {error:#}"))).ok())
            .collect()
    }
}

/// With no roots to load, it also works on a machine that has none.
fn http_client() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).connect_timeout(CONNECT_TIMEOUT)
}

impl AdminArgs {
    pub async fn connect(&self) -> anyhow::Result<Admin> {
        self.locate().await?.connect()
    }

    /// The host at the address, or else the leader in the cluster.
    pub async fn locate(&self) -> anyhow::Result<HostLocation> {
        if let Some(address) = self.address(admin::DEFAULT_ADDRESS).await {
            return Ok(HostLocation::Address(address));
        }
        self.leader().await.with_context(|| match self.names_a_cluster() {
            true => "found no leader in the cluster".into(),
            false => format!("found no host at {} (see --admin), nor in a cluster", admin::DEFAULT_ADDRESS),
        })
    }

    /// The one that kubectl would use.
    pub async fn default_namespace(&self) -> String {
        self.kubeconfig.load().await.map_or_else(|_| "default".into(), |config| config.default_namespace)
    }

    /// None if the host is to be looked for in a cluster.
    async fn address(&self, usual: &str) -> Option<String> {
        let Some(given) = &self.admin else {
            return (!self.names_a_cluster() && TcpStream::connect(usual).await.is_ok()).then(|| usual.into());
        };
        let address = given.trim_start_matches("http://").trim_end_matches('/');
        Some(format!("{}{address}", if address.starts_with(':') { "127.0.0.1" } else { "" }))
    }

    fn names_a_cluster(&self) -> bool {
        self.kubeconfig.is_given() || self.leader_election_namespace.is_some() || self.leader_election_id.is_some()
    }

    async fn leader(&self) -> anyhow::Result<HostLocation> {
        let config = self.kubeconfig.load().await?;
        let mut namespaces = match &self.leader_election_namespace {
            Some(namespace) => vec![namespace.clone()],
            None => vec![config.default_namespace.clone(), "pintle-system".into()],
        };
        namespaces.dedup();
        let client = Client::connect(config, Timers { request_timeout: CONNECT_TIMEOUT, ..Timers::default() }).await?;
        let leader =
            replica::leader(&client, &namespaces, self.leader_election_id.as_deref().unwrap_or("pintle")).await?;
        Ok(HostLocation::Pod(client, leader.into()))
    }
}

impl Admin {
    /// Where the host is, for messages.
    pub fn place(&self) -> &str {
        self.tunnel.as_ref().map_or(&self.address, Tunnel::place)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.address))
    }

    /// Gives the answer, and its JSON as it came, since a newer host may say more than this program knows of.
    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> anyhow::Result<(T, String)> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let json = self.send(self.request(Method::GET, &format!("{path}?{query}")).timeout(ANSWER_TIMEOUT)).await?;
        let no_host = || format!("what answers at {} is not a Pintle host", self.place());
        Ok((serde_json::from_str(&json).with_context(no_host)?, json))
    }

    /// Gives the answer's text. A refusal becomes an error in the host's own words.
    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<String> {
        tokio::select! {
            answer = async { Ok(self.open(request).await?.text().await?) } => answer,
            () = self.silence() => anyhow::bail!("the host at {} has been silent for {PING_TIMEOUT:?}", self.place()),
        }
    }

    /// Returns once a ping has gone unanswered. Any answer will do.
    async fn silence(&self) {
        loop {
            sleep(PING_PERIOD).await;
            let ping = self.request(Method::GET, "/").timeout(PING_TIMEOUT).send().await;
            if ping.is_err_and(|error| error.is_timeout()) {
                return;
            }
        }
    }

    /// Gives the answer once it has begun. It has no deadline.
    pub async fn open(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let no_host = || format!("found no host at {} (see --admin)", self.place());
        let response = match (request.send().await, self.tunnel.as_ref().and_then(Tunnel::take_failure)) {
            (Err(_), Some(failure)) => anyhow::bail!("could not forward to {}: {failure}", self.place()),
            (response, _) => response.with_context(no_host)?,
        };
        let Err(refusal) = response.error_for_status_ref() else { return Ok(response) };
        match response.text().await.unwrap_or_default().trim() {
            "" => Err(refusal).with_context(no_host),
            why if refusal.status() == Some(StatusCode::MISDIRECTED_REQUEST) => Err(Misdirected(why.into()).into()),
            why => anyhow::bail!("{why}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn args(admin: Option<&str>, lease: Option<&str>) -> AdminArgs {
        AdminArgs {
            admin: admin.map(Into::into),
            kubeconfig: KubeconfigArgs::default(),
            leader_election_namespace: None,
            leader_election_id: lease.map(Into::into),
        }
    }

    #[tokio::test]
    async fn the_usual_address_serves_if_something_listens_there_and_no_flag_says_otherwise() {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let usual = socket.local_addr().unwrap().to_string();
        assert_eq!(args(None, None).address(&usual).await, None);

        let _listener = socket.listen(8).unwrap();
        assert_eq!(args(None, None).address(&usual).await, Some(usual.clone()));
        assert_eq!(args(None, Some("other")).address(&usual).await, None);
        assert_eq!(args(Some(":9000"), Some("other")).address(&usual).await.unwrap(), "127.0.0.1:9000");
    }
}
