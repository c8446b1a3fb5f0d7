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
use serde_json::Value;

use super::Changes;

pub(super) const FOLDER: &str = "crds";
const FIELD_MANAGER: &str = "pintle-dev";
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Crd {
    file: PathBuf,
    document: Value,
}

/// Each CRD in `plugin_dir/crds`, or why a file or document is none.
pub fn read(plugin_dir: &Path) -> Vec<anyhow::Result<Crd>> {
    let dir = plugin_dir.join(FOLDER);
    if !dir.exists() {
        return Vec::new();
    }
    let in_file = |file: PathBuf| match source::read_documents(&file) {
        Ok(documents) => documents.into_iter().map(|document| Crd::new(&file, document)).collect(),
        Err(error) => vec![Err(error.into())],
    };
    match source::manifest_files(&dir) {
        Ok(files) => files.into_iter().flat_map(in_file).collect(),
        Err(error) => vec![Err(error.into())],
    }
}

/// The saves from now on that may change what [`read`] gives.
pub fn changes(plugin_dir: &Path) -> Changes {
    Changes::from_now(plugin_dir, |path| path.starts_with(FOLDER))
}

impl Crd {
    fn new(file: &Path, document: Value) -> anyhow::Result<Self> {
        let is_crd = document["kind"] == "CustomResourceDefinition" && document["metadata"]["name"].is_string();
        ensure!(is_crd, "{} holds something other than a CustomResourceDefinition with a name", file.display());
        Ok(Self { file: file.into(), document })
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

    /// Returns once its kind is served. It takes no field from another manager, since the cluster
    /// may be a real one.
    pub async fn install(&self, client: &Client) -> anyhow::Result<()> {
        let resource = resource_of::<CustomResourceDefinition>();
        let write = Write::new(Verb::Apply, &resource, "", self.name(), &self.document);
        let install = async {
            let mut stored = client.write(&resource, &write, FIELD_MANAGER).await?;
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
