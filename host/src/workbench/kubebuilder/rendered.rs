//! What `make deploy` would apply.

use std::{path::Path, process::Command};

use anyhow::Context;
use pintle_manager::source;
use pintle_testenv::tools;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::workbench::child;

pub const OVERLAY: &str = "config/default";

pub struct Rendered(pub Vec<Value>);

impl Rendered {
    pub async fn of(project: &Path) -> anyhow::Result<Self> {
        let kubectl = tools::find("kubectl", [tools::path_dirs(), tools::environment_dirs()].concat());
        let mut command =
            Command::new(kubectl.with_context(|| format!("found no kubectl on PATH to render {OVERLAY}"))?);
        command.current_dir(project).args(["kustomize", OVERLAY]);
        let text = child::output_of(command).await;
        let text = text.with_context(|| format!("could not render {OVERLAY}; it may need `make manifests` first"))?;
        Ok(Self(source::parse_documents(Path::new(OVERLAY), &text)?))
    }

    pub fn all<T: DeserializeOwned>(&self, kind: &str) -> anyhow::Result<Vec<T>> {
        let read = |it: &Value| {
            T::deserialize(it).with_context(|| format!("cannot read the {kind} {}", it["metadata"]["name"]))
        };
        self.of_kind(kind).map(read).collect()
    }

    fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |document| document["kind"] == kind)
    }

    /// The names of the CRDs that have a conversion webhook.
    pub fn converted(&self) -> impl Iterator<Item = &str> {
        let crds = self.of_kind("CustomResourceDefinition").filter(|crd| has_webhook(crd));
        crds.filter_map(|crd| crd["metadata"]["name"].as_str())
    }

    /// With no conversion webhook, and nothing that would inject its CA. The host sets both.
    pub fn crds(&self) -> Vec<Value> {
        let mut crds = Vec::from_iter(self.of_kind("CustomResourceDefinition").cloned());
        for crd in crds.iter_mut().filter(|crd| has_webhook(crd)) {
            crd["spec"].as_object_mut().map(|spec| spec.remove("conversion"));
            if let Some(annotations) = crd.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
                annotations.retain(|name, _| !name.starts_with("cert-manager.io/inject-"));
            }
        }
        crds
    }
}

fn has_webhook(crd: &Value) -> bool {
    crd["spec"]["conversion"]["strategy"] == "Webhook"
}

/// None for a project that does not deploy with kustomize, and so keeps its CRDs itself.
pub async fn crds(project: &Path) -> anyhow::Result<Option<Vec<Value>>> {
    match project.join(OVERLAY).is_dir() {
        true => Ok(Some(Rendered::of(project).await?.crds())),
        false => Ok(None),
    }
}

/// The path is relative to the project.
pub fn bears_on_crds(path: &Path) -> bool {
    path.starts_with("config/crd") || path.starts_with(OVERLAY)
}
