//! The marks and the reference that tie a child to its owner, and what they make of a stored object.

use serde_json::{Value, json};

use super::Family;
use crate::OwnerReference;
use crate::model::{AnyObject, Key, Kind, Object};
use crate::testing::apply::{APPLIED_FIELDS, digest, seal};
use crate::testing::world::CONTROLLER_NAME;

const CONTROLLER: &str = "pintle.dev/controller";
const OWNER: &str = "pintle.dev/owner";
const CHILD: &str = "pintle.dev/child";
const OWNER_KEY: &str = "pintle.dev/owner-key";
pub const OWNER_UID: &str = "pintle.dev/owner-uid";
const CHILD_KIND: &str = "pintle.dev/child-kind";

/// What an object is to an owner.
#[derive(PartialEq)]
pub enum Relation {
    /// The only kind that is ever pruned.
    Child,
    /// It becomes a child if it is wanted.
    Adoptable,
    Unowned,
    Foreign,
}

/// The key that a child wakes.
pub fn marked_owner(child: &Object) -> Option<Key> {
    let parts: Vec<_> = child.annotation(OWNER_KEY)?.splitn(5, '/').map(String::from).collect();
    let [cluster, group, kind, namespace, name] = parts.try_into().ok()?;
    (child.label(CONTROLLER)? == CONTROLLER_NAME).then_some(Key { cluster, group, kind, namespace, name })
}

impl Family<'_> {
    /// Adds to a label selector that the object have this owner's labels.
    pub(super) fn narrow(&self, selector: &str) -> String {
        let comma = if selector.is_empty() { "" } else { "," };
        format!("{selector}{comma}{CONTROLLER}={CONTROLLER_NAME},{OWNER}={}", digest(&self.path()))
    }

    pub(super) fn mark(&self, child: &Key, body: &mut Value) {
        let (owner, uid) = (&self.owner.key, &self.owner.uid);
        let marks = json!({
            "labels": {CONTROLLER: CONTROLLER_NAME, OWNER: digest(&self.path()), CHILD: place(child)},
            "annotations": {OWNER_KEY: self.path(), CHILD_KIND: kind(child), OWNER_UID: (!uid.is_empty()).then_some(uid)},
        });
        json_patch::merge(&mut body["metadata"], &marks);

        let mut references = body["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
        // An object has one controller at most, and the plugin's own choice stands.
        let is_settled = references.iter().any(|it| it["uid"] == *uid || it["controller"] == true);
        if !uid.is_empty() && self.may_refer(child) && !is_settled {
            let api_version = Kind { version: self.owner.version.clone(), ..owner.kind() }.api_version();
            references.push(
                json!({"apiVersion": api_version, "kind": owner.kind, "name": owner.name, "uid": uid, "controller": true}),
            );
            body["metadata"]["ownerReferences"] = references.into();
        }
        seal(body);
    }

    /// The merge patch that makes a child nobody's.
    pub(super) fn release(&self, child: &Object) -> Value {
        let others: Vec<_> = child.owners().iter().filter(|it| !self.is_named_by(child, it)).collect();
        json!({"metadata": {
            "labels": {CONTROLLER: null, OWNER: null, CHILD: null},
            "annotations": {OWNER_KEY: null, OWNER_UID: null, CHILD_KIND: null, APPLIED_FIELDS: null},
            "ownerReferences": others,
        }})
    }

    pub(super) fn relation(&self, object: &Object) -> Relation {
        let (key, applied) = (object.key(), self.world.last_applied(object));
        let applied_references = applied["metadata"]["ownerReferences"].as_array();
        let is_ours = |uid: &str| applied_references.is_some_and(|all| all.iter().any(|it| it["uid"] == uid));
        let unmarked = match object.owners().iter().find(|it| it.controller == Some(true)) {
            Some(controlling) if self.is_named_by(object, controlling) => Relation::Adoptable,
            Some(controlling) if !is_ours(&controlling.uid) => return Relation::Foreign,
            _ => Relation::Unowned,
        };
        let is_inherited = object.label(CHILD).is_some_and(|marked| marked != place(&key))
            || object.annotation(CHILD_KIND).is_some_and(|marked| marked != kind(&key));
        let is_renamed = object.label(CONTROLLER).is_some_and(|name| name != CONTROLLER_NAME);
        match object.annotation(OWNER_KEY) {
            _ if is_inherited => unmarked,
            Some(path) if path != self.path() => Relation::Foreign,
            Some(_) if is_renamed => Relation::Adoptable,
            Some(_) => Relation::Child,
            // Someone took the annotations off. Labels alone prove nothing, since Endpoints inherit them.
            None if !applied.is_null() && object.label(OWNER) == Some(&digest(&self.path())) => Relation::Child,
            None => unmarked,
        }
    }

    fn is_named_by(&self, child: &Object, reference: &OwnerReference) -> bool {
        let owner = &self.owner.key;
        self.may_refer(&child.key())
            && owner.kind().matches(&Kind::from_api_version(&reference.api_version, &reference.kind))
            && reference.name == owner.name
    }

    fn may_refer(&self, child: &Key) -> bool {
        let owner = &self.owner.key;
        child.cluster == owner.cluster && (owner.namespace.is_empty() || owner.namespace == child.namespace)
    }

    fn path(&self) -> String {
        let Key { cluster, group, kind, namespace, name } = &self.owner.key;
        format!("{cluster}/{group}/{kind}/{namespace}/{name}")
    }
}

fn place(child: &Key) -> String {
    digest(&format!("{}/{}", child.namespace, child.name))
}

fn kind(child: &Key) -> String {
    format!("{}/{}", child.group, child.kind)
}
