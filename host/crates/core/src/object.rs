//! One version of one object: its JSON, packed, beside the little that indexing needs.

use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use serde::Deserialize;
use smol_str::SmolStr;

use crate::{
    Cursor, Outline, Packer, Projection, Resource, ServerField, SkimError,
    packing::Packed,
    skim::{self, Members, Text},
};

pub struct Object {
    resource: Arc<Resource>,
    /// Namespace, name, UID, resource version, then each label's key and value, in one allocation.
    /// A NUL follows each.
    text: Box<str>,
    /// Where the name, the UID, the resource version and the labels start in `text`.
    starts: [u32; 4],
    generation: i64,
    deleting: bool,
    body: Packed,
}

impl Object {
    /// Reads an object as the server sends it.
    ///
    /// The result always has its own `apiVersion` and `kind`, which list items and metadata-only
    /// answers lack.
    pub fn parse(
        resource: &Arc<Resource>,
        json: &str,
        projection: Projection,
        packer: &mut Packer,
    ) -> Result<Self, SkimError> {
        let outline = Cursor::whole(json, Outline::read);
        let outline = outline.map_err(|read| SkimError::Shape { part: "the object", column: read + 1 })?;
        let plain = Self::from_outline(resource, &outline, projection)?;
        Ok(plain.packed(packer).unwrap_or(plain))
    }

    /// As [`Self::parse`], but it compresses nothing.
    pub fn from_outline(
        resource: &Arc<Resource>,
        Outline { members, metadata }: &Outline<'_>,
        projection: Projection,
    ) -> Result<Self, SkimError> {
        let metadata = metadata.as_ref().ok_or(SkimError::Shapeless)?;

        let mut text = String::with_capacity(512);
        let mut starts = [0; 4];
        for (name, next) in ["namespace", "name", "uid", "resourceVersion"].into_iter().zip(&mut starts) {
            text.extend([&metadata.parse::<Text>(name)?.0, "\0"]);
            *next = text.len() as u32;
        }
        for (key, value) in metadata.parse::<BTreeMap<Text, Text>>("labels")? {
            text.extend([&key.0, "\0", &value.0, "\0"]);
        }

        // A subresource may answer with another kind, such as a Scale.
        let stated = |name| members.get(name).filter(|_| !projection.metadata_only).map(Cow::Borrowed);
        let api_version = stated("apiVersion").unwrap_or_else(|| skim::quote(&resource.api_version()).into());
        let kind = stated("kind").unwrap_or_else(|| skim::quote(&resource.kind).into());
        let mut body = String::with_capacity(members.bytes() + metadata.bytes() + 128);
        body.extend([r#"{"apiVersion":"#, &api_version, r#","kind":"#, &kind, r#","metadata":{"#]);
        metadata.write(&mut body, |name| projection.managed_fields || name != "managedFields");
        skim::close(&mut body);
        body.push(',');
        members.write(&mut body, |name| !projection.metadata_only && !["apiVersion", "kind"].contains(&name));
        skim::close(&mut body);

        Ok(Self {
            resource: resource.clone(),
            text: text.into(),
            starts,
            generation: metadata.parse("generation")?,
            deleting: metadata.get("deletionTimestamp").is_some_and(|time| time != "null"),
            body: Packed::Plain(body.into()),
        })
    }

    /// The same object in less memory, unless the packer has yet to learn how.
    pub fn packed(&self, packer: &mut Packer) -> Option<Self> {
        let body = packer.pack(&self.json())?;
        Some(Self { resource: self.resource.clone(), text: self.text.clone(), body, ..*self })
    }

    pub fn resource(&self) -> &Arc<Resource> {
        &self.resource
    }

    /// Namespace and name, in a form that sorts by namespace first.
    pub fn sort_key(&self) -> &str {
        self.between(0, self.starts[1])
    }

    pub fn sort_key_of(namespace: &str, name: &str) -> String {
        [namespace, "\0", name].concat()
    }

    pub fn namespace(&self) -> &str {
        self.between(0, self.starts[0])
    }

    pub fn name(&self) -> &str {
        self.between(self.starts[0], self.starts[1])
    }

    pub fn uid(&self) -> &str {
        self.between(self.starts[1], self.starts[2])
    }

    pub fn resource_version(&self) -> &str {
        self.between(self.starts[2], self.starts[3])
    }

    pub fn is_same_version(&self, other: &Self) -> bool {
        self.uid() == other.uid() && self.resource_version() == other.resource_version()
    }

    /// A CRD's new default changes an object and not its version, and a restored etcd gives out versions again.
    pub fn is_identical(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (self.is_same_version(other) && self.json() == other.json())
    }

    fn between(&self, start: u32, next: u32) -> &str {
        &self.text[start as usize..next as usize - 1]
    }

    /// Zero if the kind keeps no generation.
    pub fn generation(&self) -> i64 {
        self.generation
    }

    pub fn is_deleting(&self) -> bool {
        self.deleting
    }

    /// Whether it is being deleted with `--cascade=orphan`, and the garbage collector has yet to finish.
    pub fn is_orphaning(&self) -> bool {
        self.deleting && self.details().finalizers.iter().any(|name| name == "orphan")
    }

    /// Sorted by key.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.text[self.starts[3] as usize..].split_terminator('\0');
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Expands the object, which takes some microseconds, as do the three methods below.
    pub fn json(&self) -> Cow<'_, str> {
        self.body.expand()
    }

    pub fn details(&self) -> Details {
        Details::of(&self.json())
    }

    /// The value that a field selector compares: what the API server would, or else what is at the dotted path.
    pub fn scalar(&self, path: &str) -> SmolStr {
        match path {
            "metadata.name" => self.name().into(),
            "metadata.namespace" => self.namespace().into(),
            _ => match ServerField::of(&self.resource, path) {
                Some(ServerField { paths, absent }) => {
                    paths.iter().map(|path| self.text_at(path)).find(|text| !text.is_empty()).unwrap_or(absent.into())
                }
                None => self.text_at(path),
            },
        }
    }

    /// Empty if there is nothing.
    fn text_at(&self, path: &str) -> SmolStr {
        match path.split('.').try_fold(&*self.json(), skim::child) {
            None | Some("null") => SmolStr::default(),
            Some(json) => serde_json::from_str(json).unwrap_or_else(|_| json.into()),
        }
    }

    /// For the few objects that the host itself acts on.
    pub fn decode<T: serde::de::DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.json())
    }

    /// What it occupies in memory, less the allocator's overhead.
    pub fn stored_bytes(&self) -> usize {
        size_of::<Self>() + self.text.len() + self.body.len()
    }
}

/// Leaves out the body, which may be a Secret's.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{} at {}", self.resource, self.namespace(), self.name(), self.resource_version())
    }
}

/// The metadata that is too large or too seldom needed to keep unpacked.
#[derive(Debug, Default)]
pub struct Details {
    pub annotations: BTreeMap<String, String>,
    pub owners: Vec<OwnerReference>,
    pub finalizers: Vec<String>,
}

impl Details {
    /// From [`Object::json`]. It stops at the metadata, which comes before all that may be large.
    pub fn of(json: &str) -> Self {
        let mut metadata = Members::default();
        Cursor::new(json).members(|name, cursor| {
            if name != "metadata" {
                return cursor.value().map(drop);
            }
            metadata = Members::read(cursor)?;
            None
        });
        Self {
            annotations: metadata.parse("annotations").unwrap_or_default(),
            owners: metadata.parse("ownerReferences").unwrap_or_default(),
            finalizers: metadata.parse("finalizers").unwrap_or_default(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: Option<bool>,
}

impl OwnerReference {
    pub fn group(&self) -> &str {
        self.api_version.rsplit_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_controller(&self) -> bool {
        self.controller == Some(true)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::samples;

    fn parse(json: &str, projection: Projection) -> Result<Object, SkimError> {
        Object::parse(&crate::samples::resource("Secret"), json, projection, &mut Packer::default())
    }

    #[test]
    fn a_list_item_gains_its_kind_and_loses_its_managed_fields() {
        let object =
            samples::config_map(json!({"metadata": {"name": "a", "managedFields": [{}]}, "data": {"k\"": "v"}}));
        assert_eq!(
            object.decode::<Value>().unwrap(),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k\"": "v"}})
        );
    }

    #[test]
    fn a_metadata_only_answer_shows_the_real_kind() {
        let json = r#"{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":{"managedFields":[]}}"#;
        let object = parse(json, Projection { metadata_only: true, managed_fields: true }).unwrap();
        assert_eq!(object.json(), r#"{"apiVersion":"v1","kind":"Secret","metadata":{"managedFields":[]}}"#);
    }

    #[test]
    fn metadata_and_scalars_read_back() {
        let object = samples::config_map(json!({
            "metadata": {"namespace": "n", "name": "a", "uid": "u", "resourceVersion": "7", "generation": 2,
                "labels": {"b": "", "a": "1"}, "finalizers": ["f"], "deletionTimestamp": "2026-01-01T00:00:00Z"},
            "spec": {"replicas": 3, "node": "x"},
        }));
        assert_eq!([object.namespace(), object.name(), object.uid(), object.resource_version()], ["n", "a", "u", "7"]);
        assert_eq!(object.labels().collect::<Vec<_>>(), [("a", "1"), ("b", "")]);
        assert_eq!((object.generation(), object.is_deleting()), (2, true));
        assert_eq!(object.details().finalizers, ["f"]);
        assert_eq!(["spec.replicas", "spec.node", "spec.absent"].map(|path| object.scalar(path)), ["3", "x", ""]);
    }

    #[test]
    fn depth_is_no_limit() {
        let json = format!(r#"{{"metadata":{{"name":"deep"}},"spec":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
        assert_eq!(parse(&json, Projection::default()).unwrap().name(), "deep");
    }

    #[test]
    fn an_error_quotes_no_value() {
        let error = parse(r#"{"metadata":{"labels":"hunter2"}}"#, Projection::default()).unwrap_err().to_string();
        assert!(error.starts_with("labels has the wrong shape") && !error.contains("hunter2"), "{error}");
    }
}
