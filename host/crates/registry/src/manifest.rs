//! An artifact's OCI manifest, and which of its layers is a component.

use std::collections::BTreeMap;

use bytes::Bytes;
use pintle_core::Digest;
use serde::{Deserialize, Serialize};

pub const COMPONENT_TYPE: &str = "application/wasm";
/// The `artifactType` of a package.
pub const PACKAGE_TYPE: &str = "application/vnd.pintle.package.v1";
pub(crate) const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
pub(crate) const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";

/// What wasm-to-oci and its kin pushed before there was a standard.
const OLDER_COMPONENT_TYPE: &str = "application/vnd.wasm.content.layer.v1+wasm";
/// Unless told otherwise, `oras push` gives any file this type.
const TAR_TYPE: &str = "application/vnd.oci.image.layer.v1.tar";
const TITLE: &str = "org.opencontainers.image.title";

/// The registry answered, and what it has is of no use. Asking again soon would bring the same.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongArtifact(pub String);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Descriptor {
    pub(crate) fn of(media_type: &str, content: &[u8]) -> Self {
        let (digest, size) = (Digest::of(content), content.len() as u64);
        Self { media_type: media_type.into(), digest, size, annotations: BTreeMap::new() }
    }

    pub(crate) fn titled(self, title: &str) -> Self {
        Self { annotations: [(TITLE.into(), title.into())].into(), ..self }
    }

    /// The name of its file. Empty if it has none.
    pub fn title(&self) -> &str {
        self.annotations.get(TITLE).map_or("", String::as_str)
    }

    pub fn is_component(&self) -> bool {
        [COMPONENT_TYPE, OLDER_COMPONENT_TYPE].contains(&self.media_type.as_str())
            || (self.media_type == TAR_TYPE && self.title().ends_with(".wasm"))
    }
}

/// A manifest or an index, as far as Pintle reads and writes them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ManifestFields {
    pub schema_version: u8,
    pub media_type: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub artifact_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<Descriptor>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<Descriptor>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub manifests: Vec<Descriptor>,
}

#[derive(Clone, Debug)]
pub struct OciManifest {
    /// What a pinned reference names, and what a signature covers.
    pub digest: Digest,
    pub(crate) bytes: Bytes,
    pub(crate) fields: ManifestFields,
}

impl OciManifest {
    pub(crate) fn parse(bytes: Bytes) -> Result<Self, WrongArtifact> {
        let unreadable = |error: serde_json::Error| {
            WrongArtifact(format!(
                "its manifest is not an OCI manifest, at line {}, column {}",
                error.line(),
                error.column()
            ))
        };
        Ok(Self { digest: Digest::of(&bytes), fields: serde_json::from_slice(&bytes).map_err(unreadable)?, bytes })
    }

    pub(crate) fn of(fields: ManifestFields) -> Self {
        let bytes = Bytes::from(serde_json::to_vec(&fields).expect("every key is a string"));
        Self { digest: Digest::of(&bytes), bytes, fields }
    }

    pub fn is_package(&self) -> bool {
        self.fields.artifact_type == PACKAGE_TYPE
    }

    pub fn layers(&self) -> &[Descriptor] {
        &self.fields.layers
    }

    /// The component of this name. With no name it is the only one, or a package's first, which is its reconciler.
    pub fn component(&self, name: Option<&str>) -> Result<&Descriptor, WrongArtifact> {
        let components: Vec<_> = self.layers().iter().filter(|layer| layer.is_component()).collect();
        let titles = || components.iter().map(|layer| layer.title()).collect::<Vec<_>>().join(", ");
        let cause = match (name, &components[..], self.layers()) {
            _ if !self.fields.manifests.is_empty() => "it is an index of images, not a Wasm artifact".into(),
            (_, [], []) => "it is not a Wasm artifact: it has no layer".into(),
            (_, [], [first, ..]) => {
                format!("it is not a Wasm artifact: its layer is {}, not {COMPONENT_TYPE}", first.media_type)
            }
            (None, [first, rest @ ..], _) if rest.is_empty() || self.is_package() => return Ok(first),
            (None, ..) => format!("it has several components; name one of {} in `component`", titles()),
            (Some(name), ..) => match components.iter().find(|layer| layer.title() == name) {
                Some(layer) => return Ok(layer),
                None => format!("it has no component {name}; it has [{}]", titles()),
            },
        };
        Err(WrongArtifact(cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(artifact_type: &str, files: &[&str], name: Option<&str>) -> String {
        let layers = files.iter().map(|file| Descriptor::of(TAR_TYPE, b"").titled(file)).collect();
        let manifest = OciManifest::of(ManifestFields {
            artifact_type: artifact_type.into(),
            layers,
            ..ManifestFields::default()
        });
        manifest.component(name).map_or_else(|error| error.0, |layer| layer.title().into())
    }

    #[test]
    fn only_a_package_says_which_of_several_components_is_meant() {
        let files = ["README.md", "b.wasm", "a.wasm"];
        assert_eq!(chosen("", &files[..2], None), "b.wasm");
        assert_eq!(chosen(PACKAGE_TYPE, &files, None), "b.wasm");
        assert_eq!(chosen("", &files, Some("a.wasm")), "a.wasm");
        assert_eq!(chosen("", &files, None), "it has several components; name one of b.wasm, a.wasm in `component`");
        assert_eq!(chosen("", &files, Some("README.md")), "it has no component README.md; it has [b.wasm, a.wasm]");
    }
}
