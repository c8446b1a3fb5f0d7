//! The flags of `pintle run` that say whether a host serves webhooks, and how the API server reaches them.

use std::net::SocketAddr;

use anyhow::{Context, bail};
use pintle_core::marks;
use pintle_kube::lease;
use pintle_manager::{debug::admin::BindAddress, webhook::Settings};
use pintle_runtime::hooks::{coverage::Exemptions, registration::Address};
use reqwest::Url;
use tokio::net::TcpListener;

const DEFAULT_PORT: u16 = 9443;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Webhooks (off unless one of the first three is given)")]
pub struct WebhookArgs {
    /// Where to serve them. With neither of the next two, the API server is given this address [default: :9443]
    #[arg(long, value_name = "ADDRESS")]
    webhook_bind_address: Option<BindAddress>,

    /// The Service, in the host's namespace, through which the API server reaches the replicas [default port: 443]
    #[arg(long, value_name = "NAME[:PORT]", value_parser = parse_service, conflicts_with = "webhook_url")]
    webhook_service: Option<(String, u16)>,

    /// Or the URL at which it reaches them, such as https://pintle.example.com:9443
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    webhook_url: Option<Url>,

    /// The name of the two webhook configurations, and of a Secret and a Lease in the host's namespace [default:
    /// pintle-webhooks- and a digest of the installation's name]
    #[arg(long, value_name = "NAME")]
    webhook_name: Option<String>,

    /// Serve the certificate in this Secret, as cert-manager keeps it [default: make and renew one]
    #[arg(long, value_name = "NAME")]
    webhook_cert_secret: Option<String>,
}

/// A webhook server that listens, and has yet to serve.
pub struct Bound {
    pub settings: Settings,
    pub exemptions: Exemptions,
    pub listener: TcpListener,
}

impl WebhookArgs {
    /// For `pintle dev`. Unless told otherwise, it serves only a cluster that it has started. Another may be in a
    /// container, though its address is on loopback.
    pub fn for_trial(mut self, is_own_cluster: bool, name: String) -> Self {
        if is_own_cluster && self.webhook_url.is_none() {
            self.webhook_bind_address.get_or_insert(BindAddress::At("127.0.0.1:0".into()));
        }
        self.webhook_name.get_or_insert(name);
        self
    }

    /// None if webhooks are off. `namespace` is the pod's, or that of the kubeconfig's context.
    pub async fn bind(
        self,
        installation: &str,
        namespace: &str,
        lease: Option<&lease::Settings>,
    ) -> anyhow::Result<Option<Bound>> {
        let is_reachable = self.webhook_service.is_some() || self.webhook_url.is_some();
        let usual = if is_reachable { BindAddress::Everywhere(DEFAULT_PORT) } else { BindAddress::Off };
        let bind_address = self.webhook_bind_address.unwrap_or(usual);
        let listener = bind_address
            .bind()
            .await
            .with_context(|| format!("could not listen on {bind_address} (--webhook-bind-address)"))?;
        let Some(listener) = listener else { return Ok(None) };
        let listening_on = listener.local_addr()?;
        tracing::info!(endpoint = "webhook", address = %listening_on, "listening");

        // Outside a pod the host has no namespace of its own, and `default` must not go unchecked.
        let home = (self.webhook_service.is_some() || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some())
            .then_some(namespace);
        let address = match (self.webhook_service, self.webhook_url) {
            (Some((name, port)), _) => Address::Service { namespace: namespace.into(), name, port },
            (None, Some(url)) => address_at(&url),
            (None, None) => address_at(&url_of(listening_on)?),
        };
        let name =
            self.webhook_name.unwrap_or_else(|| format!("pintle-webhooks-{}", &marks::digest(installation)[..8]));
        let shards = lease.map(|lease| (&lease.namespace, lease.shards_name()));
        let of_lease = |namespace, name| ["coordination.k8s.io", "leases", namespace, name];
        let mut own = vec![of_lease(namespace, &name)];
        own.extend(lease.map(|lease| of_lease(&lease.namespace, &lease.name)));
        own.extend(shards.as_ref().map(|(namespace, name)| of_lease(namespace, name)));
        own.extend(self.webhook_cert_secret.iter().chain([&name]).map(|name| ["", "secrets", namespace, name]));
        let exemptions = Exemptions::new(home, &own);
        let settings = Settings { name, namespace: namespace.into(), address, issued_secret: self.webhook_cert_secret };
        Ok(Some(Bound { settings, exemptions, listener }))
    }
}

fn url_of(address: SocketAddr) -> anyhow::Result<Url> {
    if address.ip().is_unspecified() {
        bail!(
            "--webhook-bind-address does not tell how the API server reaches this host: give --webhook-url or --webhook-service"
        );
    }
    Ok(format!("https://{address}").parse()?)
}

fn address_at(url: &Url) -> Address {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).into();
    Address::Url { base: url.as_str().trim_end_matches('/').into(), host }
}

fn parse_url(text: &str) -> Result<Url, &'static str> {
    let is_plain =
        |url: &Url| url.scheme() == "https" && url.username().is_empty() && url.query().or(url.fragment()).is_none();
    text.parse().ok().filter(is_plain).ok_or("it must be https://HOST[:PORT][/PATH]")
}

fn parse_service(text: &str) -> Result<(String, u16), &'static str> {
    let (name, port) = text.split_once(':').unwrap_or((text, "443"));
    let is_name = !name.is_empty() && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    port.parse()
        .ok()
        .filter(|_| is_name)
        .map(|port| (name.into(), port))
        .ok_or("it must be a Service's NAME or NAME:PORT")
}
