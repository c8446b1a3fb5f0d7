//! The CustomResourceDefinitions in a plugin's folder `crds`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use pintle_core::{
    KindRef, Object, Projection, pointer,
    request::{Verb, Write},
};
use pintle_kube::{Client, resource_of};
use pintle_manager::source;
use pintle_runtime::hooks::conversion::Definition;
use serde_json::Value;

use super::FileChanges;

pub const FOLDER: &str = "crds";
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct CrdFile {
    file: PathBuf,
    document: Value,
}

/// Each CRD in `plugin_dir/crds`, or why a file or document is none.
pub fn read(plugin_dir: &Path) -> Vec<anyhow::Result<CrdFile>> {
    let dir = plugin_dir.join(FOLDER);
    if !dir.exists() {
        return Vec::new();
    }
    let in_file = |file: PathBuf| match source::read_documents(&file) {
        Ok(documents) => documents.into_iter().map(|document| CrdFile::new(&file, document)).collect(),
        Err(error) => vec![Err(error.into())],
    };
    match source::manifest_files(&dir) {
        Ok(files) => files.into_iter().flat_map(in_file).collect(),
        Err(error) => vec![Err(error.into())],
    }
}

/// The saves from now on that may change what [`read`] gives.
pub fn changes(plugin_dir: &Path) -> FileChanges {
    FileChanges::from_now(plugin_dir, |path| path.starts_with(FOLDER))
}

impl CrdFile {
    pub fn new(file: &Path, document: Value) -> anyhow::Result<Self> {
        let is_crd = document["kind"] == "CustomResourceDefinition" && document["metadata"]["name"].is_string();
        ensure!(is_crd, "{} holds something other than a CustomResourceDefinition with a name", file.display());
        Ok(Self { file: file.into(), document })
    }

    pub fn document(&self) -> &Value {
        &self.document
    }

    /// Has Argo CD leave it in place, and so its objects, when it drops out of the repository.
    pub fn keep_from_pruning(&mut self) {
        let annotations = &mut self.document["metadata"]["annotations"];
        if annotations.is_null() || annotations.is_object() {
            annotations["argocd.argoproj.io/sync-options"] = "Prune=false,Delete=false".into();
        }
    }

    pub fn name(&self) -> &str {
        self.document["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn defines(&self, kind: &KindRef) -> bool {
        let spec = &self.document["spec"];
        spec["group"] == kind.group.as_str() && spec["names"]["kind"] == kind.kind.as_str()
    }

    pub fn plural(&self) -> Option<&str> {
        self.document["spec"]["names"]["plural"].as_str()
    }

    /// Whether any version has the subresource.
    pub fn has_status(&self) -> bool {
        let mut versions = self.document["spec"]["versions"].as_array().into_iter().flatten();
        versions.any(|version| version["subresources"]["status"].is_object())
    }

    /// Whether it would have objects stored in another shape, with nothing to convert them. The next write of each would
    /// then drop the fields that have moved.
    pub async fn awaits_converter(&self, client: &Client) -> anyhow::Result<bool> {
        let Some(stored) =
            client.look_up(&resource_of::<CustomResourceDefinition>(), "", self.name(), Projection::default()).await?
        else {
            return Ok(false);
        };
        let stored: Value = serde_json::from_str(&stored.json())?;
        let [old, new] = [&stored, &self.document].map(|crd| {
            let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
            versions.find(|version| version["storage"] == true).unwrap_or(&Value::Null)
        });
        let is_reshaped = old["name"] != new["name"] && old["schema"] != new["schema"];
        let is_settled =
            stored["spec"]["conversion"]["strategy"] == "Webhook" || self.document["spec"]["conversion"].is_object();
        Ok(is_reshaped && !is_settled && client.has_any(&Definition::of(&stored).resource).await?)
    }

    /// Returns once its kind is served. Only with `force` does it take a field from another manager.
    pub async fn install(&self, client: &Client, field_manager: &str, force: bool) -> anyhow::Result<()> {
        let resource = resource_of::<CustomResourceDefinition>();
        let mut write = Write::new(Verb::Apply, &resource, "", self.name(), &self.document);
        write.options.force = force;
        let install = async {
            let mut stored = client.write(&resource, &write, field_manager).await?;
            while !stored.as_ref().is_some_and(is_established) {
                tokio::time::sleep(POLL_INTERVAL).await;
                stored = client.get(&resource, &write.target, Projection::default()).await?;
            }
            anyhow::Ok(())
        };
        let late = |_| Err(anyhow!("the server has not established it after {ESTABLISH_TIMEOUT:?}"));
        let installed = tokio::time::timeout(ESTABLISH_TIMEOUT, install).await.unwrap_or_else(late);
        installed.with_context(|| format!("could not install the CRD {} from {}", self.name(), self.file.display()))
    }
}

fn is_established(crd: &Object) -> bool {
    let conditions = pointer(&crd.json(), "/status/conditions").and_then(|json| serde_json::from_str(json).ok());
    let conditions: Vec<Value> = conditions.unwrap_or_default();
    conditions.iter().any(|condition| condition["type"] == "Established" && condition["status"] == "True")
}
