//! The marks and the reference that tie a child to its owner, and what they make of a stored object.

use pintle_core::{Installation, Key, Object, marks};
use serde_json::{Value, json};

use crate::{
    api::Owner,
    apply::{self, Stored},
};

/// One owner under one controller.
pub struct Kinship<'a> {
    pub owner: &'a Owner,
    pub manager: String,
    controller: &'a str,
    installation: Option<&'a Installation>,
    /// The values of [`marks::OWNER_KEY`] and [`marks::OWNER`].
    path: String,
    pub digest: String,
}

/// What an object is to an owner.
#[derive(Debug, PartialEq)]
pub enum Relation {
    /// The only kind that is ever pruned.
    Child,
    /// It is adopted if it is wanted: the owner controls it, another installation made it for the owner, or it has
    /// marks that may only be inherited.
    Adoptable,
    /// The child of this owner under a controller of that name.
    Renamed(String),
    Unowned,
    Foreign,
}

impl<'a> Kinship<'a> {
    pub fn new(controller: &'a str, installation: Option<&'a Installation>, owner: &'a Owner) -> Self {
        let path = owner.key.path();
        Self {
            owner,
            manager: apply::field_manager(controller),
            controller,
            installation,
            digest: marks::digest(&path),
            path,
        }
    }

    /// Makes `body` that of the child `key`. `references` are those that the plugin gave it.
    pub fn mark(&self, key: &Key, body: &mut Value, references: &[Value]) {
        let Owner { key: owner, version, uid, .. } = self.owner;
        let metadata = &mut body["metadata"];
        metadata["labels"][marks::CONTROLLER] = self.controller.into();
        metadata["labels"][marks::OWNER] = self.digest.as_str().into();
        metadata["labels"][marks::CHILD] = place(&key.namespace, &key.name).into();
        metadata["annotations"][marks::OWNER_KEY] = self.path.as_str().into();
        metadata["annotations"][marks::CHILD_KIND] = format!("{}/{}", key.group, key.kind).into();
        if let Some(installation) = self.installation {
            metadata["annotations"][marks::INSTALLATION] = installation.mark(&key.cluster).into();
        }
        if !uid.is_empty() {
            metadata["annotations"][marks::OWNER_UID] = uid.as_str().into();
        }

        let mut references = references.to_vec();
        // An object has one controller at most, and the plugin's own choice stands.
        let is_settled = references.iter().any(|it| it["uid"] == *uid || it["controller"] == true);
        if !uid.is_empty() && self.may_refer(key) && !is_settled {
            let api_version =
                if owner.group.is_empty() { version.to_string() } else { format!("{}/{version}", owner.group) };
            references.push(
                json!({"apiVersion": api_version, "kind": owner.kind, "name": owner.name, "uid": uid, "controller": true}),
            );
        }
        let references = (!references.is_empty()).then_some(references);
        json_patch::merge(metadata, &json!({"ownerReferences": references}));
        apply::body::seal(body);
    }

    /// The merge patch that makes a child nobody's.
    pub fn release(&self, key: &Key, child: &Stored) -> Value {
        let nulls = |keys: &[&str]| keys.iter().map(|key| (*key, Value::Null)).collect::<Value>();
        let others: Vec<_> = child.owners().iter().filter(|it| !self.is_named_by(key, it)).collect();
        json!({"metadata": {
            "labels": nulls(&marks::LABELS),
            "annotations": nulls(&marks::ANNOTATIONS),
            "ownerReferences": (!others.is_empty()).then_some(others),
        }})
    }

    pub fn relation(&self, key: &Key, stored: &Stored) -> Relation {
        let (object, fields) = (&stored.object, stored.fields(&self.manager));
        let controlling = stored.owners().iter().find(|it| it["controller"] == true);
        let is_controlled = controlling.is_some_and(|it| self.is_named_by(key, it));
        if !is_controlled && controlling.is_some_and(|it| !fields.owns_reference(uid_in(it))) {
            return Relation::Foreign;
        }
        let unmarked = if is_controlled { Relation::Adoptable } else { Relation::Unowned };
        if is_inherited(key, stored) {
            return unmarked;
        }
        let controller = object.label(marks::CONTROLLER).unwrap_or(self.controller);
        let marked = self.installation.zip(stored.annotation(marks::INSTALLATION));
        let other_installation = marked.filter(|(ours, mark)| ours.mark(&key.cluster) != *mark);
        let is_from_afar = other_installation.is_some_and(|(ours, mark)| !ours.is_neighbour_of(mark, &key.cluster));
        match stored.annotation(marks::OWNER_KEY) {
            Some(path) if path != self.path => Relation::Foreign,
            Some(_) if is_from_afar && stored.annotation(marks::OWNER_UID) != Some(&self.owner.uid) => {
                Relation::Foreign
            }
            // A namesake of the owner, in the cluster of another host.
            Some(_) if controller != self.controller && !is_controlled && !was_made_for(stored, &self.owner.uid) => {
                Relation::Foreign
            }
            Some(_) if controller != self.controller => Relation::Renamed(controller.into()),
            Some(_) if let Some((ours, _)) = other_installation => match fields.last_written() > Some(ours.since) {
                true => Relation::Foreign,
                false => Relation::Adoptable,
            },
            Some(_) if stored.annotation(marks::CHILD_KIND).is_some() || fields.has_written() => Relation::Child,
            Some(_) => Relation::Adoptable,
            // Someone took the annotations off. Labels alone prove nothing, since Endpoints inherit them.
            None if other_installation.is_none() && fields.has_written() && self.has_labels(object) => Relation::Child,
            None => unmarked,
        }
    }

    fn has_labels(&self, object: &Object) -> bool {
        object.label(marks::OWNER) == Some(&self.digest)
            && object.label(marks::CHILD).is_some()
            && object.label(marks::CONTROLLER).is_none_or(|name| name == self.controller)
    }

    /// The UIDs in the child's references to this owner or to an earlier one of its name.
    pub fn references(&self, key: &Key, child: &Stored) -> Vec<String> {
        child.owners().iter().filter(|it| self.is_named_by(key, it)).map(|it| uid_in(it).into()).collect()
    }

    /// Whether we have marked the child as an orphan, or the reference that we gave it was taken off in
    /// place, as the garbage collector does when it orphans. A restore drops references too, but makes a
    /// new object. And a child that has another owner loses the reference in any delete.
    pub fn shows_orphaning(&self, key: &Key, child: &Stored) -> bool {
        let fields = child.fields(&self.manager);
        let has_lost_reference = child.annotation(marks::OWNER_UID).is_some_and(|uid| !fields.owns_reference(uid))
            && self.may_refer(key)
            && fields.has_written()
            && child.owners().is_empty();
        has_lost_reference || child.annotation(marks::ORPHANED).is_some()
    }

    fn may_refer(&self, child: &Key) -> bool {
        let owner = &self.owner.key;
        child.cluster == owner.cluster && (owner.namespace.is_empty() || owner.namespace == child.namespace)
    }

    fn is_named_by(&self, child: &Key, reference: &Value) -> bool {
        let (owner, api_version) = (&self.owner.key, reference["apiVersion"].as_str().unwrap_or_default());
        self.may_refer(child)
            && api_version.rsplit_once('/').map_or("", |(group, _)| group) == owner.group
            && reference["kind"] == *owner.kind
            && reference["name"] == *owner.name
    }
}

/// Whether the child's owner had this UID, as far as its marks tell.
pub fn was_made_for(child: &Stored, uid: &str) -> bool {
    child.annotation(marks::OWNER_UID).is_none_or(|marked| marked == uid)
}

/// Whether the marks are those of another name, namespace or kind.
fn is_inherited(key: &Key, stored: &Stored) -> bool {
    let is_of_kind = |kind: &str| kind.split_once('/') == Some((&key.group, &key.kind));
    stored.object.label(marks::CHILD).is_some_and(|marked| marked != place(&key.namespace, &key.name))
        || !stored.annotation(marks::CHILD_KIND).is_none_or(is_of_kind)
}

fn place(namespace: &str, name: &str) -> String {
    marks::digest(&format!("{namespace}/{name}"))
}

fn uid_in(reference: &Value) -> &str {
    reference["uid"].as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use pintle_core::samples;

    use super::*;

    fn owner() -> Owner {
        Owner {
            key: "/example.com/Widget/shop/w".parse().unwrap(),
            version: "v1".into(),
            uid: "u".into(),
            deleting: false,
        }
    }

    /// What the controller `test` makes of its own child, once `change` is merged into the metadata.
    fn judge<T>(change: Value, judge: impl Fn(&Kinship, &Key, &Stored) -> T) -> T {
        let (owner, key) = (owner(), "//ConfigMap/shop/near".parse().unwrap());
        let installation = Installation { name: "ops/pintle".into(), cluster_id: "home".into(), since: 60 };
        let kinship = Kinship::new("test", Some(&installation), &owner);
        let set = json!({"f:metadata": {"f:ownerReferences": {r#"k:{"uid":"u"}"#: {}}}});
        let mut body = json!({"metadata": {"managedFields": [{"manager": "pintle/test", "fieldsV1": set}]}});
        kinship.mark(&key, &mut body, &[]);
        json_patch::merge(&mut body["metadata"], &change);
        judge(&kinship, &key, &Stored { object: samples::config_map(body.clone()), value: body })
    }

    #[test]
    fn the_marks_have_the_values_that_stored_children_have() {
        let labels = judge(json!({}), |_, _, child| child.value["metadata"]["labels"].clone());
        let (owner, child) = ("0217417322b7079f64ea09336116fc4c", "2aad149099ae53da80a33adc3987e0ba");
        assert_eq!(labels, json!({marks::CONTROLLER: "test", marks::OWNER: owner, marks::CHILD: child}));
    }

    #[test]
    fn only_marks_that_are_an_objects_own_make_it_a_child() {
        let service = json!([{"apiVersion": "v1", "kind": "Service", "name": "s", "uid": "s", "controller": true}]);
        let lately = json!([{"manager": "pintle/test", "time": "1970-01-01T00:01:01Z"}]);
        let unowned = |mut change: Value| {
            (change["ownerReferences"], change["managedFields"]) = (Value::Null, Value::Null);
            change
        };
        for (change, expected) in [
            (json!({}), Relation::Child),
            (json!({"labels": null}), Relation::Child),
            (json!({"annotations": null}), Relation::Child),
            (unowned(json!({})), Relation::Child),
            (unowned(json!({"annotations": {marks::CHILD_KIND: null}})), Relation::Adoptable),
            (json!({"annotations": null, "labels": null}), Relation::Adoptable),
            (json!({"labels": {marks::CONTROLLER: "old"}}), Relation::Renamed("old".into())),
            (unowned(json!({"annotations": null})), Relation::Unowned),
            (unowned(json!({"annotations": {marks::CHILD_KIND: "/Service"}})), Relation::Unowned),
            (unowned(json!({"labels": {marks::CHILD: "elsewhere"}})), Relation::Unowned),
            (json!({"annotations": {marks::INSTALLATION: null}}), Relation::Child),
            (json!({"annotations": {marks::INSTALLATION: "shop/pintle"}}), Relation::Adoptable),
            (json!({"annotations": {marks::INSTALLATION: "ops/pintle@far"}}), Relation::Adoptable),
            (
                json!({"annotations": {marks::INSTALLATION: "ops/pintle@far", marks::OWNER_UID: "far"}}),
                Relation::Foreign,
            ),
            (
                json!({"annotations": {marks::INSTALLATION: "ops/pintle@far", marks::OWNER_UID: null}}),
                Relation::Foreign,
            ),
            (json!({"annotations": {marks::INSTALLATION: "shop/pintle"}, "managedFields": lately}), Relation::Foreign),
            (json!({"ownerReferences": service}), Relation::Foreign),
            (json!({"annotations": {marks::OWNER_KEY: "////other"}}), Relation::Foreign),
            (
                unowned(json!({"labels": {marks::CONTROLLER: "far"}, "annotations": {marks::OWNER_UID: "far"}})),
                Relation::Foreign,
            ),
        ] {
            assert_eq!(judge(change.clone(), |kinship, key, it| kinship.relation(key, it)), expected, "{change}");
        }
    }

    #[test]
    fn a_reference_that_was_taken_off_differs_from_one_that_a_restore_dropped() {
        let is_lost = |change| judge(change, |kinship, key, child| kinship.shows_orphaning(key, child));
        assert!(is_lost(json!({"ownerReferences": null, "managedFields": [{"manager": "pintle/test"}]})));
        assert!(!is_lost(json!({"ownerReferences": null, "managedFields": [{"manager": "restore"}]})));
        assert!(!is_lost(json!({"ownerReferences": null})));
        assert!(!is_lost(
            json!({"ownerReferences": [{"uid": "other"}], "managedFields": [{"manager": "pintle/test"}]})
        ));
        assert!(!is_lost(json!({})));
    }
}
