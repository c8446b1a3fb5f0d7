//! What a component says of itself, with no cluster to run on.

mod grants;
mod hooks;

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use pintle_core::{
    Digest, Grant,
    description::Description,
    manifest::{AdmissionRule, Limits},
};
use pintle_manager::{Offline, plugin::loader::check_against};
use pintle_runtime::fault::FaultKind;
use pintle_wasm::{Code, Guest, GuestUsage, Sandbox, Settings, Wasm};
use serde::Serialize;
use serde_json::Value;
use smol_str::SmolStr;

use super::crds::CrdFile;

const PACKAGE: &str = "pintle:plugin";

/// The JSON of `pintle inspect -o json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inspection {
    pub digest: Digest,
    pub bytes: usize,
    /// Such as `pintle:plugin@0.1.0`.
    pub contract: String,
    /// Interfaces, such as `pintle:plugin/predicate@0.1.0`.
    pub exports: Vec<String>,
    pub imports: Vec<String>,
    pub config_schema: Option<Value>,
    /// Why it refuses the config. It is then not asked to describe itself.
    pub config_error: Option<String>,
    /// As `describe` gave it.
    pub description: Option<Value>,
    pub grants: Vec<Grant>,
    pub admission: Vec<AdmissionRule>,
    pub conversion: Vec<SmolStr>,
    /// What a manifest's author must check.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub is_controller: bool,
    #[serde(skip)]
    pub described: Description,
}

/// What a manifest would give the component.
pub struct Setting<'a> {
    pub name: &'a str,
    pub config: &'a Value,
    pub limits: Limits,
    /// They tell the resources' names of their kinds.
    pub crds: &'a [CrdFile],
}

/// Takes the steps that the host takes to load a component.
pub async fn inspect(sandbox: &Sandbox, wasm: &Wasm, setting: Setting<'_>) -> anyhow::Result<Inspection> {
    let code = sandbox.load(wasm).await?;
    ensure!(
        code.is_controller() || code.is_predicate(),
        "it exports neither a controller nor a predicate of {PACKAGE}"
    );
    let (exports, imports, is_controller) = (code.exports().to_vec(), code.imports().to_vec(), code.is_controller());
    let version = exports.iter().find_map(|export| Some(export.strip_prefix(PACKAGE)?.rsplit_once('@')?.1));
    let contract = format!("{PACKAGE}@{}", version.unwrap_or_default());

    let guest = offline_guest(sandbox, code, setting.name, setting.config, setting.limits);
    let schema = guest.config_schema(Arc::new(Offline::default())).await.context("it does not start")?;
    let config_error = config_error(&guest, schema.as_deref(), setting.config).await?;

    let (mut description, mut described) = (None, Description::default());
    if is_controller && config_error.is_none() {
        let json = guest.describe(Arc::new(Offline::default())).await.context("it could not describe itself")?;
        described =
            Description::parse(&json, setting.name).map_err(|cause| anyhow!("its description is invalid: {cause}"))?;
        description = Some(serde_json::from_str(&json)?);
    }
    let (grants, mut notes) = grants::needed_by(&described, setting.crds);
    let (admission, conversion) = hooks::needed_by(&described, setting.crds, &mut notes);
    if is_controller && imports.iter().any(|import| import.contains("/http@") || import.starts_with("wasi:http/")) {
        notes.push("It can send HTTP, but only to what its manifest lists under allowedHosts.".into());
    }
    Ok(Inspection {
        digest: wasm.digest,
        bytes: wasm.bytes.len(),
        contract,
        exports,
        imports,
        config_schema: schema.as_deref().map(serde_json::from_str).transpose()?,
        config_error,
        description,
        grants,
        admission,
        conversion,
        notes,
        is_controller,
        described,
    })
}

pub fn offline_guest(sandbox: &Sandbox, code: Arc<Code>, name: &str, config: &Value, limits: Limits) -> Guest {
    let settings = Settings {
        controller_name: name.into(),
        namespace: SmolStr::default(),
        installation: None,
        config: config.to_string(),
        memory_limit: limits.memory_bytes(),
        timeout: limits.call_timeout(),
        usage: GuestUsage::default(),
    };
    Guest::new(sandbox, code, settings)
}

async fn config_error(guest: &Guest, schema: Option<&str>, config: &Value) -> anyhow::Result<Option<String>> {
    if let Some(schema) = schema
        && let Err(cause) =
            check_against(schema, config).map_err(|cause| anyhow!("its config schema is invalid: {cause}"))?
    {
        return Ok(Some(cause));
    }
    match guest.check_config(Arc::new(Offline::default())).await {
        Err(fault) if fault.kind == FaultKind::Refused => Ok(Some(fault.message)),
        checked => checked.map(|()| None).context("it could not check its config"),
    }
}
