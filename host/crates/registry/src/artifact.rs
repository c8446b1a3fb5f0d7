//! An artifact in memory, ready to be pushed. The same content always gives the same digest.

use std::collections::HashMap;

use bytes::Bytes;
use pintle_core::Digest;
use serde_json::json;
use wasmparser::{Parser, Payload};

use crate::manifest::{COMPONENT_TYPE, Descriptor, MANIFEST_TYPE, ManifestFields, OciManifest, PACKAGE_TYPE};

const WASM_CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const EMPTY_TYPE: &str = "application/vnd.oci.empty.v1+json";

pub struct Artifact {
    pub manifest: OciManifest,
    /// The config and the layers.
    pub blobs: HashMap<Digest, Bytes>,
}

impl Artifact {
    /// In the layout of the CNCF's Wasm artifacts.
    pub fn of_component(component: Bytes) -> anyhow::Result<Self> {
        let (layer, (exports, imports)) =
            (Descriptor::of(COMPONENT_TYPE, &component), exports_and_imports(&component)?);
        // The order of the fields is part of the digest.
        let config = format!(
            r#"{{"created":"1970-01-01T00:00:00Z","author":null,"architecture":"wasm","os":"wasip2","layerDigests":{},"component":{}}}"#,
            json!([layer.digest]),
            json!({"exports": exports, "imports": imports, "target": null}),
        );
        Ok(Self::new("", (WASM_CONFIG_TYPE, config.into()), vec![(layer, component)]))
    }

    /// Each file is its name, media type and content. `oras pull` writes them back as a folder.
    pub fn of_package<'a>(files: impl IntoIterator<Item = (&'a str, &'a str, Bytes)>) -> Self {
        let layer =
            |(name, media_type, content): (_, _, Bytes)| (Descriptor::of(media_type, &content).titled(name), content);
        Self::new(PACKAGE_TYPE, (EMPTY_TYPE, "{}".into()), files.into_iter().map(layer).collect())
    }

    fn new(artifact_type: &str, (config_type, config): (&str, Bytes), layers: Vec<(Descriptor, Bytes)>) -> Self {
        let config = (Descriptor::of(config_type, &config), config);
        let manifest = OciManifest::of(ManifestFields {
            schema_version: 2,
            media_type: MANIFEST_TYPE.into(),
            artifact_type: artifact_type.into(),
            config: Some(config.0.clone()),
            layers: layers.iter().map(|(layer, _)| layer.clone()).collect(),
            manifests: Vec::new(),
        });
        Self { manifest, blobs: layers.into_iter().chain([config]).map(|(it, content)| (it.digest, content)).collect() }
    }
}

/// Those of the component itself, and not of any that it nests.
fn exports_and_imports(component: &[u8]) -> wasmparser::Result<(Vec<&str>, Vec<&str>)> {
    let (mut exports, mut imports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentExportSection(section) if depth == 1 => {
                section.into_iter().try_for_each(|export| export.map(|it| exports.push(it.name.name)))?;
            }
            Payload::ComponentImportSection(section) if depth == 1 => {
                section.into_iter().try_for_each(|import| import.map(|it| imports.push(it.name.name)))?;
            }
            _ => {}
        }
    }
    Ok((exports, imports))
}
