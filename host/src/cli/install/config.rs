//! Reads `--values` and `--set`, and has the plugin itself check the config, in the sandbox and with no rights.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, anyhow, bail};
use pintle_core::manifest::{ComponentSource, Flaw, Limits, Spec};
use pintle_manager::Offline;
use pintle_registry::Registries;
use pintle_wasm::{Code, Sandbox, Wasm};
use serde_json::{Value, json};

use super::origin::PackageOrigin;
use crate::{
    cli::{progress, pull::Pulled, resources::local_sandbox},
    install::values,
    workbench::inspect::{Setting, inspect, offline_guest},
};

pub struct Reconciler {
    name: String,
    limits: Limits,
    sandbox: Sandbox,
    /// None if it is in a ConfigMap. Only the host checks its config then.
    component: Option<(Wasm, Arc<Code>)>,
}

impl Reconciler {
    pub async fn load(origin: &PackageOrigin, name: &str, registries: &Registries) -> anyhow::Result<Self> {
        let (spec, sandbox) = (Flaw::unless_shaped::<Spec>(&origin.spec)?, local_sandbox()?);
        let wasm = match &spec.reconciler {
            ComponentSource::File(file) => Some(origin.package.component(file.to_str())?),
            ComponentSource::Oci(artifact) => Some(Pulled::from(registries, artifact).await?.wasm),
            ComponentSource::ConfigMap(_) => None,
        };
        let mut component = None;
        if let Some(wasm) = wasm {
            let code = progress::during("Compiling the reconciler", sandbox.load(&wasm)).await;
            let code = code.with_context(|| format!("cannot load {}", spec.reconciler))?;
            anyhow::ensure!(code.is_controller(), "{} is not a reconciler", spec.reconciler);
            component = Some((wasm, code));
        }
        Ok(Self { name: name.into(), limits: spec.limits, sandbox, component })
    }

    pub async fn values(&self, files: &[PathBuf], settings: &[String]) -> anyhow::Result<Value> {
        let (mut all, schema) = (json!({}), self.schema().await?);
        for file in files {
            values::overlay(&mut all, &values::from_file(file)?, false);
        }
        for setting in settings {
            let value =
                values::from_setting(setting, &schema).with_context(|| format!("cannot use --set {setting}"))?;
            values::overlay(&mut all, &value, false);
        }
        Ok(all)
    }

    async fn schema(&self) -> anyhow::Result<Value> {
        let Some((_, code)) = &self.component else { return Ok(Value::Null) };
        let guest = offline_guest(&self.sandbox, code.clone(), &self.name, &json!({}), self.limits);
        let schema =
            guest.config_schema(Arc::new(Offline::default())).await.context("the reconciler does not start")?;
        serde_json::from_str(schema.as_deref().unwrap_or("null"))
            .map_err(|error| anyhow!("its config schema is invalid: {error}"))
    }

    /// Gives the finalizers that it declares under this spec.
    pub async fn check(&self, spec: &Value) -> anyhow::Result<Vec<String>> {
        let Some((wasm, _)) = &self.component else { return Ok(Vec::new()) };
        let Spec { config, limits, .. } = Flaw::unless_shaped(spec)?;
        let config = if config.is_null() { json!({}) } else { config };
        let inspection =
            inspect(&self.sandbox, wasm, Setting { name: &self.name, config: &config, limits, crds: &[] }).await;
        let inspection = inspection.context("cannot load the reconciler")?;
        if let Some(cause) = inspection.config_error {
            bail!("nothing was changed: {} refuses its config: {cause}", self.name);
        }
        Ok(inspection.described.finalizers)
    }
}
