//! The CustomResourceDefinitions that follow from a plugin's types, and their files in `crds`.

mod structural;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use kube::core::{ApiResource, GroupVersionKind};
use pintle_manager::{Offline, source};
use pintle_testenv::tools;
use pintle_wasm::{MemoryLimits, Sandbox, Wasm};
use serde::Deserialize;
use serde_json::{Value, json};
use wasmparser::{Parser, Payload};

use super::{crds::FOLDER, inspect::offline_guest};

/// One version of one kind, as an SDK describes it. `wit/README.md` documents each field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct CustomResource {
    api_version: String,
    kind: String,
    plural: Option<String>,
    #[serde(default)]
    cluster_scoped: bool,
    #[serde(default)]
    short_names: Vec<String>,
    #[serde(default)]
    storage: bool,
    #[serde(default)]
    columns: Vec<Value>,
    schema: Value,
}

/// None unless the component exports `definitions`. Only then is it compiled, which a host that runs it is spared.
pub async fn of_component(component: &[u8], memory: MemoryLimits) -> anyhow::Result<Vec<Value>> {
    let exports_it = |payload| match payload {
        Payload::ComponentExportSection(section) => {
            section.into_iter().flatten().any(|export| export.name.name.starts_with("pintle:plugin/definitions@"))
        }
        _ => false,
    };
    if !Parser::new(0).parse_all(component).flatten().any(exports_it) {
        return Ok(Vec::new());
    }
    let sandbox = Sandbox::new(tools::user_cache_dir().as_deref(), memory)?;
    let code = sandbox.load(&Wasm::new(component.to_vec().into())).await?;
    let guest = offline_guest(&sandbox, code, "build", &json!({}), Default::default());
    of_types(&guest.custom_resources(Arc::new(Offline::default())).await?)
}

/// Takes a list of [`CustomResource`]s in JSON.
pub fn of_types(json: &str) -> anyhow::Result<Vec<Value>> {
    let mut by_kind = BTreeMap::<_, Vec<_>>::new();
    for resource in serde_json::from_str::<Vec<CustomResource>>(json)? {
        let (group, version) =
            resource.api_version.split_once('/').filter(|(group, _)| group.contains('.')).with_context(|| {
                format!(
                    "the API version of {} must be GROUP/VERSION, with a dot in the group, as in example.com/v1",
                    resource.kind
                )
            })?;
        by_kind.entry((group.to_owned(), resource.kind.clone())).or_default().push((version.to_owned(), resource));
    }
    by_kind.iter().map(|((group, kind), versions)| definition(group, kind, versions)).collect()
}

fn definition(group: &str, kind: &str, versions: &[(String, CustomResource)]) -> anyhow::Result<Value> {
    let all = || versions.iter().map(|(_, resource)| resource);
    if versions.len() > 1 && all().filter(|it| it.storage).count() != 1 {
        bail!("{kind} has {} versions, so mark exactly one of them as the storage version", versions.len());
    }
    let given = all().find_map(|it| it.plural.clone());
    let plural = given.unwrap_or_else(|| ApiResource::from_gvk(&GroupVersionKind::gvk(group, "", kind)).plural);
    let is_cluster_scoped = all().any(|it| it.cluster_scoped);
    let agrees = |it: &CustomResource| {
        it.cluster_scoped == is_cluster_scoped && it.plural.as_ref().is_none_or(|it| *it == plural)
    };
    ensure!(all().all(agrees), "the versions of {kind} must have one plural and one scope");
    ensure!(
        plural.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')),
        "{plural:?} is no plural of {kind}"
    );
    let mut names =
        json!({"kind": kind, "listKind": format!("{kind}List"), "plural": plural, "singular": kind.to_lowercase()});
    if let Some(resource) = all().find(|it| !it.short_names.is_empty()) {
        names["shortNames"] = json!(resource.short_names);
    }

    let version = |(name, resource): &(String, CustomResource)| {
        let (schema, storage) =
            (structural::of_object(resource.schema.clone()), resource.storage || versions.len() == 1);
        let mut version =
            json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}});
        if schema["properties"]["status"].is_object() {
            version["subresources"] = json!({"status": {}});
        }
        if !resource.columns.is_empty() {
            // kubectl shows the age by itself only where there is no other column.
            let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
            let lacks_age = resource.columns.iter().all(|column| column["name"] != "Age");
            version["additionalPrinterColumns"] =
                resource.columns.iter().cloned().chain(lacks_age.then_some(age)).collect();
        }
        version
    };
    let (scope, versions) =
        (if is_cluster_scoped { "Cluster" } else { "Namespaced" }, Value::from_iter(versions.iter().map(version)));
    Ok(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "names": names, "scope": scope, "versions": versions},
    }))
}

/// The first line of each file that a build may replace or remove. One that was copied from another project is not that.
fn header(plugin: &str) -> String {
    format!("# Written by `pintle build` from the types of {plugin}. To edit it by hand, remove this line.")
}

/// The names of the CRDs in the project's own files, and the files that a build wrote.
fn survey(project: &Path, plugin: &str) -> anyhow::Result<(Vec<Value>, Vec<PathBuf>)> {
    let (dir, mut by_hand, mut derived) = (project.join(FOLDER), Vec::new(), Vec::new());
    for file in if dir.exists() { source::manifest_files(&dir)? } else { Vec::new() } {
        if fs::read_to_string(&file).is_ok_and(|text| text.trim_start_matches('\u{feff}').starts_with(&header(plugin)))
        {
            derived.push(file);
        } else {
            // One that cannot be read is reported when it is installed.
            by_hand
                .extend(source::read_documents(&file).into_iter().flatten().map(|it| it["metadata"]["name"].clone()));
        }
    }
    Ok((by_hand, derived))
}

pub fn has_own(project: &Path, plugin: &str) -> bool {
    survey(project, plugin).is_ok_and(|(by_hand, _)| !by_hand.is_empty())
}

/// Makes the derived files in `crds` just these. A CRD that the project defines in a file of its own is left to that.
pub fn write(project: &Path, plugin: &str, definitions: &[Value]) -> anyhow::Result<()> {
    let (by_hand, mut stale) = survey(project, plugin)?;
    for definition in definitions {
        let name =
            definition["metadata"]["name"].as_str().filter(|name| !name.contains('/')).context("a CRD has no name")?;
        let file = project.join(FOLDER).join(format!("{name}.yaml"));
        if by_hand.iter().any(|it| it == name) {
            crate::stderr::write(&format!(
                "note: {FOLDER}/ has its own {name}, so that is not derived from the types\n"
            ));
            continue;
        }
        let is_ours = stale.extract_if(.., |it| *it == file).count() > 0;
        ensure!(
            is_ours || !file.exists(),
            "cannot write the CRD {name}: {} exists, and was not generated for this plugin",
            file.display()
        );
        let text = format!("{}\n{}", header(plugin), serde_saphyr::to_string(definition)?);
        if fs::read_to_string(&file).ok().as_ref() != Some(&text) {
            fs::create_dir_all(project.join(FOLDER))
                .and_then(|()| fs::write(&file, text))
                .with_context(|| format!("could not write {}", file.display()))?;
        }
    }
    stale
        .iter()
        .try_for_each(|file| fs::remove_file(file).with_context(|| format!("could not remove {}", file.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(versions: &[(&str, &str, bool)]) -> anyhow::Result<Vec<Value>> {
        let resource = |(kind, version, storage): &(&str, &str, bool)| json!({"apiVersion": format!("a.io/{version}"), "kind": kind, "storage": storage, "schema": {"type": "object"}});
        of_types(&Value::from_iter(versions.iter().map(resource)).to_string())
    }

    #[test]
    fn several_versions_make_one_crd_and_need_one_to_store() {
        let [crd] = &kinds(&[("Policy", "v1", false), ("Policy", "v2", true)]).unwrap()[..] else { panic!("not one") };
        assert_eq!(
            [&crd["metadata"]["name"], &crd["spec"]["versions"][1]["storage"]],
            [&json!("policies.a.io"), &json!(true)]
        );
        let error = kinds(&[("Policy", "v1", false), ("Policy", "v2", false)]).unwrap_err();
        assert_eq!(error.to_string(), "Policy has 2 versions, so mark exactly one of them as the storage version");
    }

    #[test]
    fn a_build_replaces_and_removes_only_what_a_build_wrote() {
        let project = tempfile::tempdir().unwrap();
        let files = || {
            Vec::from_iter(
                source::manifest_files(&project.path().join(FOLDER))
                    .unwrap()
                    .iter()
                    .map(|it| it.file_name().unwrap().to_owned()),
            )
        };
        write(
            project.path(),
            "pets",
            &kinds(&[("Cat", "v1", true), ("Dog", "v1", true), ("Eel", "v1", true)]).unwrap(),
        )
        .unwrap();
        let (own, text) = (project.path().join("crds/own.yaml"), "metadata: {name: cats.a.io}");
        fs::write(&own, text).unwrap();
        write(project.path(), "pets", &kinds(&[("Cat", "v2", true), ("Dog", "v2", true)]).unwrap()).unwrap();
        assert_eq!(
            (files(), fs::read_to_string(own).unwrap()),
            (vec!["dogs.a.io.yaml".into(), "own.yaml".into()], text.into())
        );
        write(project.path(), "another", &[]).unwrap();
        let dogs = source::read_documents(&project.path().join("crds/dogs.a.io.yaml")).unwrap();
        assert_eq!(dogs, kinds(&[("Dog", "v2", true)]).unwrap());
    }
}
