//! What applying a package's CRD would do, and whether stored objects would lose by it.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use pintle_core::{
    Projection, Query, Resource,
    manifest::Spec,
    request::{Verb, Write},
};
use pintle_kube::{Client, resource_of};
use pintle_runtime::hooks::conversion::Definition;
use serde_json::Value;

use super::FIELD_MANAGER;
use crate::workbench::crds::CrdFile;

pub struct CrdChange {
    pub crd: CrdFile,
    pub is_new: bool,
    /// It brings a version that only the plugin's next converter knows. Applied sooner, a write would drop the fields that
    /// have moved.
    pub follows_converter: bool,
    /// Each plugin has its own, so that none changes another's CRD unnoticed.
    field_manager: String,
    force: bool,
}

impl CrdChange {
    /// None if it would change nothing. With `force` it takes fields from their other managers.
    pub async fn plan(
        client: &Client,
        crd: &CrdFile,
        controller: &str,
        spec: &Spec,
        force: bool,
    ) -> anyhow::Result<Option<Self>> {
        let (resource, new) = (resource_of::<CustomResourceDefinition>(), crd.document());
        let old = client.look_up(&resource, "", crd.name(), Projection::default()).await?;
        let old: Option<Value> = old.map(|old| old.decode()).transpose()?;
        let is_converted = spec.conversion.iter().any(|name| name == crd.name());
        if let Some(old) = &old {
            refuse_loss(client, old, new, is_converted).await?;
        }

        let field_manager = format!("{FIELD_MANAGER}/{controller}");
        let mut write = Write::new(Verb::Apply, &resource, "", crd.name(), new);
        (write.options.dry_run, write.options.force) = (true, force);
        let outcome: Value = match client.write(&resource, &write, &field_manager).await {
            Err(error) if error.is_conflict() => {
                bail!(
                    "something else manages it; --skip-crds leaves it, and --force-conflicts takes it over: {}",
                    error.message
                )
            }
            outcome => outcome?.context("the server gave no answer")?.decode()?,
        };
        let brings_version = |old: &Value| !Definition::of(new).versions.is_subset(&Definition::of(old).versions);
        let follows_converter = is_converted
            && old.as_ref().is_some_and(|old| brings_version(old) || storage(old)["name"] != storage(new)["name"]);
        let is_same = old.as_ref().is_some_and(|old| old["spec"] == outcome["spec"]);
        Ok((!is_same).then(|| Self {
            crd: crd.clone(),
            is_new: old.is_none(),
            follows_converter,
            field_manager,
            force,
        }))
    }

    pub async fn apply(&self, client: &Client) -> anyhow::Result<()> {
        self.crd.install(client, &self.field_manager, self.force).await
    }

    /// Whether the CRD in the cluster calls a converter.
    pub async fn has_converter(&self, client: &Client) -> anyhow::Result<bool> {
        let resource = resource_of::<CustomResourceDefinition>();
        let stored = client.look_up(&resource, "", self.crd.name(), Projection::default()).await?;
        Ok(stored.is_some_and(|crd| crd.scalar("spec.conversion.strategy") == "Webhook"))
    }
}

fn versions(crd: &Value) -> impl Iterator<Item = &Value> {
    crd["spec"]["versions"].as_array().into_iter().flatten()
}

fn storage(crd: &Value) -> &Value {
    versions(crd).find(|version| version["storage"] == true).unwrap_or(&Value::Null)
}

fn schema(version: &Value) -> &Value {
    &version["schema"]["openAPIV3Schema"]
}

async fn refuse_loss(client: &Client, old: &Value, new: &Value, is_converted: bool) -> anyhow::Result<()> {
    let stored = old["status"]["storedVersions"].as_array().map_or(&[][..], Vec::as_slice);
    for version in versions(old) {
        let (name, is_stored) = (version["name"].as_str().unwrap_or_default(), stored.contains(&version["name"]));
        let successor = versions(new).find(|it| it["name"] == name);
        ensure!(
            successor.is_some() || !is_stored,
            "it drops the version {name}, in which objects may be stored; write each object again, and take {name} out \
             of the CRD's status.storedVersions"
        );
        // With no converter, an object is only relabelled on its way to the storage version.
        let relabelled =
            Some(storage(new)).filter(|it| is_stored && !is_converted && it["name"] != storage(old)["name"]);
        let shapes: Vec<_> =
            successor.into_iter().chain(relabelled).filter(|it| schema(it) != schema(version)).collect();
        if shapes.is_empty() || (version["served"] != true && !is_stored) {
            continue;
        }
        let resource = Arc::new(Resource { version: name.into(), ..Definition::of(old).resource });
        let objects = client.list(&resource, &Query::default(), Projection::default()).await;
        for object in objects.with_context(|| format!("cannot tell which fields of {name} are in use"))? {
            let mut content: Value = object.decode()?;
            content.as_object_mut().into_iter().for_each(|it| it.retain(|field, _| !is_standard(field)));
            if let Some((shape, field)) =
                shapes.iter().find_map(|it| Some((it, lost(&content, schema(version), schema(it))?)))
            {
                let (namespace, slash) = (object.namespace(), if resource.namespaced { "/" } else { "" });
                bail!(
                    "its version {} has no place for {}, which {} {namespace}{slash}{} uses",
                    shape["name"].as_str().unwrap_or_default(),
                    field.trim_start_matches('.'),
                    resource.kind,
                    object.name(),
                );
            }
        }
    }
    Ok(())
}

/// The server keeps these whatever the schema says.
fn is_standard(field: &str) -> bool {
    ["apiVersion", "kind", "metadata"].contains(&field)
}

/// The path of the first part of `value` that the `new` schema would prune, or has another type for. A field that has
/// its `old` default is not in use, since the server fills that in.
fn lost(value: &Value, old: &Value, new: &Value) -> Option<String> {
    let fits = match new["type"].as_str() {
        Some("object") => value.is_object(),
        Some("array") => value.is_array(),
        Some("string") => value.is_string(),
        Some("boolean") => value.is_boolean(),
        Some("integer") => value.is_i64() || value.is_u64(),
        Some("number") => value.is_number(),
        _ => true,
    };
    let keeps_all = new["x-kubernetes-preserve-unknown-fields"] == true;
    match value {
        _ if !fits && !value.is_null() => Some(String::new()),
        Value::Array(items) if new["items"].is_object() => {
            items.iter().find_map(|item| Some(format!("[]{}", lost(item, &old["items"], &new["items"])?)))
        }
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            let [was, is] = [old, new].map(|it| it["properties"].get(key).or(it.get("additionalProperties")));
            let rest = match is {
                _ if new["x-kubernetes-embedded-resource"] == true && is_standard(key) => None,
                Some(is) => lost(value, was.unwrap_or(&Value::Null), is),
                None => (!keeps_all && was.is_none_or(|was| was.get("default") != Some(value))).then(String::new),
            };
            Some(format!(".{key}{}", rest?))
        }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_lost_if_the_schema_prunes_it_or_retypes_it() {
        let object = |fields: Value| json!({"type": "object", "properties": fields});
        let ports = |fields| object(json!({"ports": {"type": "array", "items": object(fields)}}));
        let old = ports(json!({"port": {"type": "integer"}, "protocol": {"type": "string", "default": "TCP"}}));
        let value = |protocol| json!({"ports": [{"port": 80, "protocol": protocol}]});
        let only_port = |kind| ports(json!({"port": {"type": kind}}));
        for (value, new, path) in [
            (value("UDP"), old.clone(), None),
            (value("UDP"), only_port("integer"), Some(".ports[].protocol")),
            (value("TCP"), only_port("number"), None),
            (value("TCP"), only_port("string"), Some(".ports[].port")),
            (value("UDP"), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}), None),
            (value("UDP"), json!({"additionalProperties": {"type": "string"}}), Some(".ports")),
        ] {
            assert_eq!(lost(&value, &old, &new).as_deref(), path, "{value} in {new}");
        }
    }
}
