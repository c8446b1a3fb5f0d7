//! From an object to the keys of its owners.

use pintle_core::{Key, Object, marks};
use smol_str::SmolStr;

/// Follows owner references to the kind of `template`, which lacks only a namespace and a name.
pub(super) fn by_reference(object: &Object, template: &Key, is_namespaced: bool, any_owner: bool) -> Vec<Key> {
    let namespace = if is_namespaced { object.namespace().into() } else { SmolStr::default() };
    let owners = object.details().owners.into_iter();
    owners
        .filter(|owner| {
            owner.group() == template.group && owner.kind == template.kind && (any_owner || owner.is_controller())
        })
        .map(|owner| Key { namespace: namespace.clone(), name: owner.name.into(), ..template.clone() })
        .collect()
}

/// Follows the marks that `wit/README.md` lays down.
pub(super) fn by_label(object: &Object, controller: &str) -> Option<Key> {
    if object.label(marks::CONTROLLER)? != controller {
        return None;
    }
    object.details().annotations.get(marks::OWNER_KEY).filter(|text| text.len() <= Key::MAX_BYTES)?.parse().ok()
}
