//! A Controller in the cluster, and what `pintle install` has noted on it.

use std::sync::Arc;

use anyhow::{Context, ensure};
use pintle_core::{
    Projection, Resource,
    manifest::{self, Flaw, Spec},
    marks,
    request::Target,
};
use pintle_kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::rbac;

const RECORD: &str = "pintle.dev/installed";
const PREVIOUS: &str = "pintle.dev/previous";

pub fn controllers() -> Arc<Resource> {
    manifest::resource(manifest::KIND)
}

/// What an install meant the Controller to be. Whatever differs from it is the user's edit.
///
/// It is stored, so its JSON can only gain fields.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InstallRecord {
    /// With its digest.
    pub package: String,
    /// With the values laid over it, and the package's components still named as files.
    pub spec: Value,
    /// All that `--set` and `--values` have given so far.
    pub values: Value,
    /// Of this version and earlier ones.
    pub finalizers: Vec<String>,
    pub rbac: rbac::Options,
}

#[derive(Serialize, Deserialize)]
pub struct Previous {
    pub record: Option<InstallRecord>,
    pub spec: Value,
}

pub struct Installed {
    pub object: Value,
    pub spec: Spec,
    /// None if it was applied by other means.
    pub record: Option<InstallRecord>,
}

impl Installed {
    pub async fn find(client: &Client, name: &str) -> anyhow::Result<Option<Self>> {
        let resource = controllers();
        let found = client.get(&resource, &Target::of(&resource, "", name), Projection::default()).await;
        let Some(object) = found.with_context(|| format!("could not read the Controller {name}"))? else {
            return Ok(None);
        };
        let advice = "switch that off in the chart's values, or use another --name";
        ensure!(marks::mirror_holder(&object).is_none(), "{name} mirrors a file of the host's; {advice}");
        let object: Value = object.decode()?;
        let spec =
            Flaw::unless_shaped(&object["spec"]).with_context(|| format!("cannot read the Controller {name}"))?;
        Ok(Some(Self { record: annotation(&object, RECORD)?, spec, object }))
    }

    pub fn previous(&self) -> anyhow::Result<Option<Previous>> {
        annotation(&self.object, PREVIOUS)
    }

    /// The object with another spec. The present one is noted for a rollback, unless it has never run and an earlier has.
    pub fn replaced(&self, spec: Value, record: Option<&InstallRecord>) -> Value {
        let mut object = self.object.clone();
        let (status, metadata) = (&self.object["status"], &self.object["metadata"]);
        let has_run = status["lastGood"]["generation"] == metadata["generation"];
        if spec != self.object["spec"] && (has_run || metadata["annotations"][PREVIOUS].is_null()) {
            let previous = Previous { record: self.record.clone(), spec: self.object["spec"].clone() };
            object["metadata"]["annotations"][PREVIOUS] = json!(previous).to_string().into();
        }
        object["spec"] = spec;
        set_record(&mut object, record);
        object
    }
}

pub fn new_object(name: &str, spec: Value, record: &InstallRecord) -> Value {
    let api_version = controllers().api_version();
    let mut object =
        json!({"apiVersion": api_version, "kind": manifest::KIND, "metadata": {"name": name}, "spec": spec});
    set_record(&mut object, Some(record));
    object
}

fn set_record(object: &mut Value, record: Option<&InstallRecord>) {
    let annotations = &mut object["metadata"]["annotations"];
    match record {
        Some(record) => annotations[RECORD] = json!(record).to_string().into(),
        None => drop(annotations.as_object_mut().map(|all| all.remove(RECORD))),
    }
}

fn annotation<T: serde::de::DeserializeOwned>(object: &Value, name: &str) -> anyhow::Result<Option<T>> {
    let parsed = object["metadata"]["annotations"][name].as_str().map(serde_json::from_str).transpose();
    parsed.with_context(|| format!("cannot read the annotation {name}; remove it from the Controller"))
}
