//! From the Lease to its holder's Pod and the other replicas, and to the port of the admin endpoint in each.

use anyhow::{Context, bail};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use pintle_core::{LabelSelector, Projection, Query};
use pintle_kube::{Client, lease, resource_of};
use pintle_manager::debug::admin;

const FLAG: &str = "--admin-bind-address";
/// The replicas of one installation have the same values for these.
const INSTALLATION_LABELS: [&str; 2] = ["app.kubernetes.io/name", "app.kubernetes.io/instance"];

#[derive(Clone)]
pub(in crate::cli) struct Replica {
    pub namespace: String,
    pub pod: String,
    /// Its containers' commands and arguments.
    words: Vec<String>,
    installation: LabelSelector,
}

impl Replica {
    fn of(Pod { metadata, spec, .. }: Pod) -> Self {
        let (namespace, pod) = (metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default());
        let containers = spec.into_iter().flat_map(|spec| spec.containers);
        let words: Vec<_> = containers.flat_map(|it| it.command.into_iter().chain(it.args).flatten()).collect();
        let labels = metadata.labels.iter().flatten().filter(|(name, _)| INSTALLATION_LABELS.contains(&name.as_str()));
        let installation = labels.fold(LabelSelector::default(), |all, (name, value)| all.and_equals(name, value));
        Self { namespace, pod, words, installation }
    }

    pub fn port(&self) -> anyhow::Result<u16> {
        admin_port(&self.words)
            .with_context(|| format!("the Pod {}/{} has no known admin port", self.namespace, self.pod))
    }

    /// The running replicas of its installation.
    pub async fn with_peers(&self, client: &Client) -> anyhow::Result<Vec<Self>> {
        if self.installation.is_empty() {
            bail!("the Pod {} has no label {}", self.pod, INSTALLATION_LABELS.join(" or "));
        }
        let fields = "status.phase=Running".parse().expect("it is a selector");
        let query = Query { namespace: self.namespace.as_str().into(), labels: self.installation.clone(), fields };
        let pods = client.list(&resource_of::<Pod>(), &query, Projection::default()).await?;
        let pods = pods.iter().map(|pod| pod.decode()).collect::<Result<Vec<Pod>, _>>()?;
        // The chart's Jobs run the same image.
        let is_job = |pod: &Pod| pod.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "Job");
        Ok(pods.into_iter().filter(|pod| !is_job(pod)).map(Self::of).collect())
    }
}

/// In the first of the namespaces that has a Lease of this name.
pub(super) async fn leader(client: &Client, namespaces: &[String], name: &str) -> anyhow::Result<Replica> {
    let mut misses = Vec::new();
    for namespace in namespaces {
        match client.look_up(&resource_of::<Lease>(), namespace, name, Projection::default()).await {
            Ok(Some(lease)) => return holder_of(client, namespace, name, lease.decode()?).await,
            Ok(None) => misses.push(format!("there is no Lease {namespace}/{name}")),
            Err(error) if error.is_forbidden() => misses.push(error.message),
            Err(error) => bail!("{}", error.message),
        }
    }
    bail!("{} (see --leader-election-namespace and --leader-election-id)", misses.join("; "))
}

async fn holder_of(client: &Client, namespace: &str, name: &str, lease: Lease) -> anyhow::Result<Replica> {
    let record = lease.spec.unwrap_or_default();
    let pod = lease::hostname(&record).with_context(|| format!("nobody holds the Lease {namespace}/{name}"))?;
    let found = client.look_up(&resource_of::<Pod>(), namespace, pod, Projection::default()).await?;
    let no_pod = || format!("{pod} holds the Lease {namespace}/{name}, but is not a Pod in that namespace");
    Ok(Replica::of(found.with_context(no_pod)?.decode()?))
}

/// As `pintle run` would read its command line.
fn admin_port(words: &[String]) -> anyhow::Result<u16> {
    let mut values = words.iter().enumerate().filter_map(|(index, word)| match word.strip_prefix(FLAG)? {
        "" => words.get(index + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    });
    let address = values.next_back().unwrap_or(admin::DEFAULT_ADDRESS);
    let port = address.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
    port.filter(|port| *port != 0).with_context(|| format!("it runs with {FLAG}={address}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_flag_gives_the_port_and_without_one_it_is_the_default() {
        let port = |line: &str| admin_port(&line.split(' ').map(String::from).collect::<Vec<_>>()).ok();
        assert_eq!(port("run --leader-elect"), Some(8082));
        assert_eq!(port("run --admin-bind-address=:1 --admin-bind-address [::1]:2"), Some(2));
        assert_eq!([port("--admin-bind-address=0"), port("--admin-bind-address=127.0.0.1:0")], [None; 2]);
    }
}
