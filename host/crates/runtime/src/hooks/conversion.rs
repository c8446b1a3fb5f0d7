//! Finds the steps from one version of a kind to another, and tells which versions a CRD still needs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use pintle_core::{Hook, HookRole, Resource};
use serde_json::{Map, Value, value::RawValue};
use smol_str::SmolStr;

const IDENTITY: [&str; 4] = ["uid", "namespace", "name", "generateName"];

/// What conversion depends on in a CustomResourceDefinition.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// In a version that is served: the storage version, if that is.
    pub resource: Resource,
    /// Those that clients may ask for, or that objects may be stored in.
    pub versions: BTreeSet<SmolStr>,
}

impl Definition {
    pub fn of(crd: &Value) -> Self {
        let (spec, text) = (&crd["spec"], |value: &Value| SmolStr::new(value.as_str().unwrap_or_default()));
        let with =
            |flag: &'static str| spec["versions"].as_array().into_iter().flatten().filter(move |it| it[flag] == true);
        let listed = with("served").chain(with("storage")).map(|version| &version["name"]);
        let stored = crd["status"]["storedVersions"].as_array().into_iter().flatten();
        let best = with("served").max_by_key(|version| version["storage"] == true).unwrap_or(&Value::Null);
        let resource = Resource {
            group: text(&spec["group"]),
            version: text(&best["name"]),
            kind: text(&spec["names"]["kind"]),
            plural: text(&spec["names"]["plural"]),
            namespaced: spec["scope"] == "Namespaced",
        };
        Self { resource, versions: listed.chain(stored).map(text).collect() }
    }

    /// The first two of its versions between which these hooks cannot convert.
    pub fn gap_in(&self, hooks: &[Hook]) -> Option<(&SmolStr, &SmolStr)> {
        let mut pairs = self.versions.iter().flat_map(|from| self.versions.iter().map(move |to| (from, to)));
        pairs.find(|(from, to)| steps(hooks, &self.resource.group, &self.resource.kind, from, to).is_none())
    }
}

/// The shortest chain of converters.
pub fn steps<'a>(hooks: &'a [Hook], group: &str, kind: &str, from: &str, to: &str) -> Option<Vec<&'a Hook>> {
    let is_ours = |hook: &&Hook| hook.role == HookRole::Convert && hook.kind.names(group, kind);
    let (mut chains, mut seen) = (VecDeque::from([(from, Vec::new())]), BTreeSet::from([from]));
    while let Some((version, chain)) = chains.pop_front() {
        if version == to {
            return Some(chain);
        }
        let onward = hooks.iter().filter(is_ours).filter(|hook| hook.kind.version == version && seen.insert(&hook.to));
        chains.extend(onward.map(|hook| (hook.to.as_str(), [&chain[..], &[hook]].concat())));
    }
    None
}

/// A converter's answer, made a whole object of the version `to`. It cannot lose or alter the original's identity.
pub fn completed(original: &str, converted: &str, to: &Resource) -> serde_json::Result<String> {
    type Members<'a> = BTreeMap<String, &'a RawValue>;
    let metadata_in = |members: &Members<'_>| {
        let parsed = serde_json::from_str::<Option<Map<_, _>>>(members.get("metadata").map_or("null", |raw| raw.get()));
        parsed.map(Option::unwrap_or_default)
    };
    let mut members: Members<'_> = serde_json::from_str(converted)?;
    let (mut metadata, mut given) = (metadata_in(&serde_json::from_str(original)?)?, metadata_in(&members)?);
    given.retain(|_, value| !value.is_null());
    // A converter that did not copy the metadata has not meant to remove any.
    let identity = Vec::from_iter(IDENTITY.into_iter().filter(|field| metadata.contains_key(*field)));
    let is_copy = !identity.is_empty()
        && identity.into_iter().all(|field| given.get(field) == metadata.get(field))
        && (given.contains_key("labels") || !metadata.contains_key("labels"));
    for field in ["labels", "annotations"] {
        match (given.remove(field), metadata.get_mut(field)) {
            (Some(Value::Object(added)), Some(Value::Object(kept))) if !is_copy => kept.extend(added),
            (Some(entries), _) => drop(metadata.insert(field.into(), entries)),
            (None, _) if is_copy => drop(metadata.remove(field)),
            (None, _) => {}
        }
    }
    let own = [
        ("apiVersion", to.api_version().into()),
        ("kind", to.kind.as_str().into()),
        ("metadata", Value::from(metadata)),
    ];
    let own = own.map(|(name, value)| (name, serde_json::value::to_raw_value(&value).expect("a value is JSON")));
    members.retain(|_, value| value.get() != "null");
    members.extend(own.iter().map(|(name, value)| (name.to_string(), &**value)));
    serde_json::to_string(&members)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hooks(edges: &[(&str, &str)]) -> Vec<Hook> {
        let hook = |(from, to): &(&str, &str)| json!({"type": "convert", "kind": {"group": "a.io", "version": from, "kind": "A"}, "to": to});
        serde_json::from_value(edges.iter().map(hook).collect()).unwrap()
    }

    fn crd() -> Definition {
        let versions = json!([{"name": "v0"}, {"name": "v1"}, {"name": "v2", "served": true, "storage": true}, {"name": "v3", "served": true}]);
        let spec = json!({"group": "a.io", "names": {"kind": "A", "plural": "as"}, "versions": versions});
        Definition::of(&json!({"spec": spec, "status": {"storedVersions": ["v1", "v2"]}}))
    }

    #[test]
    fn spokes_convert_through_their_hub_and_a_stored_version_counts_although_it_is_not_served() {
        let all = hooks(&[("v1", "v2"), ("v2", "v1"), ("v3", "v2"), ("v2", "v3")]);
        let chain = steps(&all, "a.io", "A", "v1", "v3").unwrap();
        assert_eq!(Vec::from_iter(chain.iter().map(|hook| hook.to.as_str())), ["v2", "v3"]);
        assert_eq!((crd().gap_in(&all), crd().resource.version.as_str()), (None, "v2"));
        assert_eq!(crd().gap_in(&all[2..]), Some((&"v1".into(), &"v2".into())));
    }

    #[test]
    fn a_converter_changes_only_labels_and_annotations_of_the_metadata_and_only_on_purpose() {
        let metadata = |original: &Value, given: Value| {
            let original = json!({"metadata": original}).to_string();
            let converted = json!({"metadata": given, "spec": 1, "status": null}).to_string();
            let mut whole: Value =
                serde_json::from_str(&completed(&original, &converted, &crd().resource).unwrap()).unwrap();
            let metadata = whole.as_object_mut().unwrap().remove("metadata").unwrap();
            assert_eq!(whole, json!({"apiVersion": "a.io/v2", "kind": "A", "spec": 1}));
            metadata
        };
        let (old, both) = (json!({"old": "1"}), json!({"old": "1", "new": "1"}));
        let stored = json!({"name": "a", "uid": "1", "labels": old, "annotations": old});
        for partial in [
            json!({"creationTimestamp": null}),
            json!({"name": "a"}),
            json!({"name": "a", "uid": "1"}),
            json!({"uid": "2"}),
        ] {
            assert_eq!(metadata(&stored, partial), stored);
        }
        let copy = json!({"name": "a", "uid": "1", "labels": {"new": "1"}});
        assert_eq!(metadata(&stored, copy.clone()), copy);
        for original in [stored, json!({"generateName": "a-", "labels": old, "annotations": old})] {
            let result = metadata(&original, json!({"annotations": {"new": "1"}}));
            assert_eq!([&result["labels"], &result["annotations"]], [&old, &both]);
        }
    }
}
