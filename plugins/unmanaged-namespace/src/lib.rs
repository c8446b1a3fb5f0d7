//! Passes the events of namespaces that Config Sync does not manage.

use pintle_sdk::prelude::*;

#[predicate]
fn accept(event: &Event) -> bool {
    matches!(event, Event::Delete { .. }) || !event.objects().all(is_managed)
}

/// The ID must be the namespace's own: tools that clone a namespace copy its annotations.
fn is_managed(namespace: &Object) -> bool {
    let id = namespace.annotation("configsync.gke.io/resource-id");
    namespace.annotation("configmanagement.gke.io/managed") == Some("enabled")
        && id.and_then(|id| id.strip_prefix("_namespace_")) == Some(namespace.name())
}

#[cfg(test)]
mod tests {
    use pintle_sdk::serde_json::json;
    use pintle_sdk::testing::object;

    use super::*;

    fn namespace(managed: &str, id: &str) -> Object {
        let annotations = json!({"configmanagement.gke.io/managed": managed, "configsync.gke.io/resource-id": id});
        object(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "annotations": annotations}}),
        )
    }

    #[test]
    fn managed_takes_both_annotations_and_the_namespaces_own_name() {
        assert!(is_managed(&namespace("enabled", "_namespace_shop")));
        assert!(!is_managed(&namespace("disabled", "_namespace_shop")));
        assert!(!is_managed(&namespace("enabled", "_namespace_other")));
        assert!(!is_managed(&namespace("enabled", "shop")));
    }

    #[test]
    fn only_deletes_and_events_with_an_unmanaged_side_pass() {
        let state = |managed| namespace(if managed { "enabled" } else { "" }, "_namespace_shop");
        for managed in [true, false] {
            assert_eq!(accept(&Event::Create { object: state(managed), initial_list: false }), !managed);
            assert_eq!(accept(&Event::Generic { object: state(managed) }), !managed);
            assert_eq!(accept(&Event::Update { old: state(managed), new: state(managed) }), !managed);
            assert!(accept(&Event::Update { old: state(managed), new: state(!managed) }));
            assert!(accept(&Event::Delete { object: state(managed), final_state_unknown: false }));
        }
    }
}
