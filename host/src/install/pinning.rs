//! Between a package's names for its components, which are files, and a Controller's, which are references.

use pintle_core::manifest::ObjectRef;
use serde_json::{Value, json};

use crate::package::{Package, sources_in};

/// Where a package is, for the host.
pub struct Pin {
    /// With its digest.
    pub reference: String,
    pub pull_secret: Option<ObjectRef>,
}

impl Pin {
    /// A file that the package lacks is one that the user has added, and so the host's own.
    pub fn apply(&self, package: &Package, spec: &mut Value) {
        let manifest = &package.artifact.manifest;
        for source in sources_in(spec) {
            let Some(layer) = source["file"].as_str().and_then(|file| manifest.component(Some(file)).ok()) else {
                continue;
            };
            let fields = source.as_object_mut().expect("it has a field");
            fields.remove("file");
            fields.insert("oci".into(), json!(self.reference));
            fields.insert("component".into(), json!(layer.title()));
            fields.extend(self.pull_secret.iter().map(|secret| ("pullSecret".into(), json!(secret))));
        }
    }
}

/// Names the components of the package at `reference` as files again.
pub fn unpin(spec: &mut Value, reference: &str) {
    for source in sources_in(spec).filter(|source| source["oci"] == reference && source["component"].is_string()) {
        source["file"] = source["component"].take();
        let fields = source.as_object_mut().expect("it has a field");
        fields.retain(|field, _| !["oci", "component", "pullSecret"].contains(&field.as_str()));
    }
}
