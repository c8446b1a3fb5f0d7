//! `pintle rbac`: the RBAC that lets the host do what a manifest grants, and fetch what it names.

use std::{collections::BTreeMap, path::PathBuf, str::FromStr};

use anyhow::{Context, ensure};
use pintle_core::{
    Grant,
    manifest::{Artifact, ClusterSource, Manifest, Source, Spec},
};
use pintle_manager::source;
use serde::Serialize;
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::{printable, stdout::print};

/// The chart's role takes in the rules of every ClusterRole with this label.
const AGGREGATE_LABEL: &str = "pintle.dev/aggregate-to-host";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle rbac controller.yaml | kubectl apply -f -
  pintle rbac controller.yaml --service-account pintle-system:pintle")]
pub struct Args {
    /// Files with Controller manifests
    #[arg(required = true, value_name = "MANIFEST")]
    manifests: Vec<PathBuf>,

    /// Bind the rules to this account alone, with Roles for those that name namespaces
    /// [default: one ClusterRole, which the chart's role aggregates]
    #[arg(long, value_name = "NAMESPACE:NAME")]
    service_account: Option<Account>,

    /// Print the rules for this entry of spec.clusters, to be applied there [default: the host's own cluster]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
}

#[derive(Clone)]
struct Account {
    namespace: String,
    name: String,
}

impl FromStr for Account {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split(':').collect::<Vec<_>>()[..] {
            [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
                Ok(Self { namespace: namespace.into(), name: name.into() })
            }
            _ => Err("it must be NAMESPACE:NAME"),
        }
    }
}

/// A role or a binding. The fields are in the order in which people expect them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    api_version: String,
    kind: String,
    metadata: Value,
    #[serde(flatten)]
    content: Value,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let cluster = args.cluster.as_deref().unwrap_or_default();
    let mut documents = Vec::new();
    for path in &args.manifests {
        let manifests = source::read_manifests(path)?;
        ensure!(!manifests.is_empty(), "{} holds no Controller", path.display());
        for Manifest { name, spec, .. } in manifests {
            let known = cluster.is_empty() || spec.clusters.contains_key(cluster);
            ensure!(known, "the controller {name} has no cluster {cluster:?} in spec.clusters");
            let (here, elsewhere): (Vec<_>, Vec<_>) = needs(&spec).partition(|rule| rule.cluster == cluster);
            let note = |text: &str| crate::stderr::write(&(printable::line(&format!("note: {name}: {text}")) + "\n"));
            if let Some(Grant { cluster: other, .. }) = elsewhere.first().filter(|_| cluster.is_empty()) {
                note(&format!("the grants for the cluster {other} are left out; --cluster {other} prints them"));
            }
            if args.service_account.is_none() && here.iter().any(|rule| !rule.namespaces.is_empty()) {
                note("a ClusterRole cannot be limited to namespaces; --service-account prints Roles, which can");
            }
            let role = format!("pintle-plugin-{name}");
            match &args.service_account {
                Some(account) => documents.extend(bound(&role, &here, account)),
                None => documents.push(unbound(&role, &here, cluster.is_empty())),
            }
        }
    }
    for document in documents {
        print(&format!("---\n{}", serde_saphyr::to_string(&document).context("could not write YAML")?))?;
    }
    Ok(())
}

/// The grants, and the right to follow each object that the host reads on the plugin's behalf.
fn needs(spec: &Spec) -> impl Iterator<Item = Grant> {
    let components = spec.sources().filter_map(|source| match source {
        Source::ConfigMap(entry) => Some(follow("configmaps", &entry.namespace, &entry.name)),
        Source::Oci(Artifact { pull_secret: Some(secret), .. }) => {
            Some(follow("secrets", &secret.namespace, &secret.name))
        }
        Source::Oci(_) | Source::File(_) => None,
    });
    let kubeconfigs = spec.clusters.values().filter_map(|cluster| match cluster {
        ClusterSource::Secret(entry) => Some(follow("secrets", &entry.namespace, &entry.name)),
        ClusterSource::Kubeconfig(_) => None,
    });
    let secrets = spec.secrets.values().map(|entry| follow("secrets", &entry.namespace, &entry.name));
    spec.grants.0.iter().cloned().chain(components).chain(kubeconfigs).chain(secrets)
}

/// The host selects the object by name, and RBAC matches that selector against `resourceNames`.
fn follow(resource: &str, namespace: &str, name: &str) -> Grant {
    Grant {
        api_groups: vec!["".into()],
        resources: vec![resource.into()],
        verbs: ["get", "list", "watch"].map(SmolStr::new).into(),
        resource_names: vec![name.into()],
        namespaces: vec![namespace.into()],
        cluster: SmolStr::default(),
    }
}

fn unbound(name: &str, grants: &[Grant], aggregated: bool) -> Document {
    let mut metadata = json!({"name": name});
    if aggregated {
        metadata["labels"] = json!({AGGREGATE_LABEL: "true"});
    }
    document("ClusterRole", metadata, rules(grants))
}

/// A role and a binding for each namespace that the grants name, and for the cluster as a whole.
fn bound(name: &str, grants: &[Grant], account: &Account) -> Vec<Document> {
    // The cluster's are always printed, so that applying a narrower manifest empties them.
    let mut scopes = BTreeMap::from([(None, Vec::new())]);
    for grant in grants {
        let namespaces = grant.namespaces.iter().map(Some).chain(grant.namespaces.is_empty().then_some(None));
        namespaces.for_each(|namespace| scopes.entry(namespace).or_default().push(grant.clone()));
    }
    let pair = |(namespace, grants): (Option<&SmolStr>, Vec<Grant>)| {
        let (kind, metadata) = match namespace {
            Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
            None => ("ClusterRole", json!({"name": name})),
        };
        let binding = json!({
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": account.namespace, "name": account.name}],
        });
        [document(kind, metadata.clone(), rules(&grants)), document(&format!("{kind}Binding"), metadata, binding)]
    };
    scopes.into_iter().flat_map(pair).collect()
}

/// A grant without the two fields of our own is an RBAC rule.
fn rules(grants: &[Grant]) -> Value {
    let mut rules = Vec::new();
    for grant in grants {
        let rule = Grant { namespaces: Vec::new(), cluster: SmolStr::default(), ..grant.clone() };
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    }
    json!({"rules": rules})
}

fn document(kind: &str, metadata: Value, content: Value) -> Document {
    Document { api_version: format!("{RBAC_GROUP}/v1"), kind: kind.into(), metadata, content }
}
