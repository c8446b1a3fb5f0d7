//! The writes of an install or a rollback, in the order in which no running version loses a right or a field.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use pintle_core::{
    Object, Projection, Resource,
    manifest::{Flaw, Spec},
    request::{Verb, Write},
};
use pintle_kube::Client;
use serde_json::{Value, json};

use super::{CrdChange, FIELD_MANAGER, Installed, controllers, readiness::Wait};
use crate::rbac::{Rbac, RbacObject};

/// On an account that an install has made, with the Controller's name. Only such an account goes with an uninstall.
pub const ACCOUNT_LABEL: &str = "pintle.dev/account-of";

pub struct Plan {
    pub name: String,
    /// As it was when the plan was made.
    pub installed: Option<Installed>,
    pub controller: Value,
    pub crds: Vec<CrdChange>,
    pub rbac: Rbac,
}

impl Plan {
    pub fn spec(&self) -> Result<Spec, Flaw> {
        let spec: Spec = Flaw::unless_shaped(&self.controller["spec"]).map_err(|flaw| flaw.within("spec"))?;
        spec.validate().map(|()| spec)
    }

    /// Has the server try all that it can, so that a refusal comes before the first write.
    pub async fn rehearse(&self, client: &Client) -> anyhow::Result<()> {
        let is_deleting =
            self.installed.as_ref().is_some_and(|it| it.object["metadata"]["deletionTimestamp"].is_string());
        ensure!(!is_deleting, "the Controller {} is being deleted", self.name);
        let stored: Value = self.write_controller(client, true).await?.decode()?;
        let is_whole = Flaw::unless_shaped(&stored["spec"]) == self.spec();
        ensure!(
            is_whole,
            "the cluster's Controller CRD lacks a field that the plugin needs; upgrade Pintle there first"
        );
        // A binding cannot be tried before its role is there.
        for document in self.rbac.wanted.iter().filter(|document| !document.is_binding()) {
            self.apply(client, document, true).await?;
        }
        Ok(())
    }

    /// Returns what the Controller says once it is ready. Until then the version before keeps its roles.
    pub async fn carry_out(&self, client: &Client, timeout: Duration, tell: impl Fn(&str)) -> anyhow::Result<String> {
        let (late, early): (Vec<_>, Vec<_>) = self.crds.iter().partition(|change| change.follows_converter);
        for change in early {
            change.apply(client).await?;
        }
        for document in &self.rbac.wanted {
            self.apply(client, &self.rbac.widened(document), false).await?;
        }
        let generation = self.write_controller(client, false).await?.generation();

        let is_new_generation =
            self.installed.as_ref().is_none_or(|it| it.object["metadata"]["generation"] != generation);
        let deadline = Instant::now() + timeout + self.spec()?.canary.map_or(Duration::ZERO, |canary| canary.duration);
        let wait = Wait { client, name: &self.name, generation, is_new_generation, deadline };
        let not_ready = || format!("{} is not ready", self.name);
        for change in late {
            // Its watches may wait for the very version that this brings.
            let is_loaded =
                |ready: &Value| ready["status"] == "True" || ready["reason"] == pintle_core::reason::UNKNOWN_KIND;
            let converts = async |ready: &Value| Ok(is_loaded(ready) && change.has_converter(client).await?);
            wait.until(converts, &tell).await.with_context(not_ready)?;
            change.apply(client).await?;
        }
        let ready = wait.until(async |ready| Ok(ready["status"] == "True"), &tell).await.with_context(not_ready)?;

        for document in self.rbac.wanted.iter().filter(|document| self.rbac.widened(document) != **document) {
            self.apply(client, document, false).await?;
        }
        for document in &self.rbac.obsolete {
            delete(client, &document.resource(), document.namespace(), document.name()).await?;
        }
        Ok(ready["message"].as_str().unwrap_or_default().into())
    }

    /// Only over the spec that the plan was made for. A host's writes to the status are no obstacle.
    async fn write_controller(&self, client: &Client, dry_run: bool) -> anyhow::Result<Object> {
        let resource = controllers();
        let mut write = match &self.installed {
            None => Write::new(Verb::Create, &resource, "", &self.name, &self.controller),
            Some(Installed { object, .. }) => {
                let test = |path| json!({"op": "test", "path": path, "value": object.pointer(path)});
                let set = |path| Some(json!({"op": "add", "path": path, "value": self.controller.pointer(path)?}));
                let tests =
                    ["/metadata/uid", "/metadata/generation", "/metadata/labels", "/metadata/annotations"].map(test);
                let sets = ["/spec", "/metadata/labels", "/metadata/annotations"].into_iter().filter_map(set);
                Write::new(Verb::JsonPatch, &resource, "", &self.name, &tests.into_iter().chain(sets).collect())
            }
        };
        write.options.dry_run = dry_run;
        match client.write(&resource, &write, FIELD_MANAGER).await {
            Err(error) if error.is_not_found() && self.installed.is_none() => {
                anyhow::bail!("the cluster has no Controller CRD; install Pintle there first")
            }
            Err(error) if error.message.contains("the server rejected our request") => {
                anyhow::bail!("someone has changed the Controller {} meanwhile; run this again", self.name)
            }
            written => Ok(written
                .with_context(|| format!("could not write the Controller {}", self.name))?
                .expect("it is no delete")),
        }
    }

    /// An account that is there already may be someone's own, and stays as it is.
    async fn apply(&self, client: &Client, document: &RbacObject, dry_run: bool) -> anyhow::Result<()> {
        let resource = document.resource();
        let mut write = Write::new(Verb::Apply, &resource, document.namespace(), document.name(), &json!(document));
        (write.options.force, write.options.dry_run) = (true, dry_run);
        let apply = async {
            if !document.is_account() || client.get(&resource, &write.target, Projection::METADATA).await?.is_none() {
                client.write(&resource, &write, FIELD_MANAGER).await?;
            }
            anyhow::Ok(())
        };
        apply.await.with_context(|| format!("could not apply the {document}"))
    }
}

/// What is gone already is no failure.
pub async fn delete(client: &Client, resource: &Arc<Resource>, namespace: &str, name: &str) -> anyhow::Result<()> {
    match client
        .write(resource, &Write::new(Verb::Delete, resource, namespace, name, &Value::Null), FIELD_MANAGER)
        .await
    {
        Err(error) if !error.is_not_found() => {
            Err(error).with_context(|| format!("could not delete the {} {name}", resource.kind))
        }
        _ => Ok(()),
    }
}
