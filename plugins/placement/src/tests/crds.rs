//! A CRD that is deleted on the hub.

use super::*;

const NAME: &str = "gadgets.example.com";

fn crd() -> Dynamic {
    Dynamic::new(&crd_kind(), "", NAME).with("spec", json!({"group": "example.com", "names": {"kind": "Gadget"}}))
}

fn crd_key() -> Key {
    Key::new(&crd_kind(), "", NAME)
}

/// With the Gadget `it` on `east`, and a selector for the CRD of this name.
fn hub_with_gadget(namespace: &str, selected_crd: &str) -> (Hub, Key) {
    let (hub, kind) = (Hub::with_members(&["east"]), Kind::new("example.com", "v1", "Gadget"));
    hub.serve(&crd_kind(), "customresourcedefinitions", false);
    hub.serve(&kind, "gadgets", !namespace.is_empty());
    hub.label_crd(&kind, &[]);
    hub.put(crd());
    let gadget = hub.put(Dynamic::new(&kind, namespace, "it"));
    let mut selectors = vec![
        json!({"version": "v1", "kind": "Namespace", "name": "shop"}),
        json!({"group": crd_kind().group, "version": "v1", "kind": crd_kind().kind, "name": selected_crd}),
    ];
    selectors.extend(namespace.is_empty().then(|| json!({"group": kind.group, "version": "v1", "kind": kind.kind})));
    hub.place("shop", json!({ "resourceSelectors": selectors }));
    hub.report("east", true, "Available");
    assert!(hub.work("east").ends_with(" it"), "{}", hub.work("east"));
    (hub, gadget)
}

#[test]
fn objects_go_with_their_crd_only_if_that_crd_was_placed() {
    for namespace in ["shop", ""] {
        for (selected, expected) in [("other", "shop settings"), (NAME, "shop settings -gadgets.example.com -it")] {
            let (hub, gadget) = hub_with_gadget(namespace, selected);
            hub.patch(&crd_key(), json!({"metadata": {"finalizers": ["customresourcecleanup.apiextensions.k8s.io"]}}));
            for key in [crd_key(), gadget] {
                hub.delete(&key);
                hub.settle();
            }
            assert_eq!(hub.work("east"), expected, "in {namespace:?}");
        }
    }
}

#[test]
fn a_crd_that_was_installed_again_unseen_orders_nothing() {
    for namespace in ["shop", ""] {
        let (hub, gadget) = hub_with_gadget(namespace, "other");
        [crd_key(), gadget].iter().for_each(|key| hub.delete(key));
        hub.put(crd());
        hub.settle();
        assert_eq!(hub.work("east"), "shop settings", "in {namespace:?}");
    }
}

#[test]
fn an_object_is_kept_until_the_server_says_that_its_crd_stays() {
    let (hub, gadget) = hub_with_gadget("shop", "other");
    hub.delete(&gadget);
    hub.intercept(|_, read| if read.key.name == NAME { Err(Error::new("Unreachable", "cut")) } else { Ok(()) });
    assert!(hub.controller.reconcile(&placement_key("shop")).unwrap_err().is("Unreachable"));
    assert_eq!(hub.work("east"), "shop settings it");

    hub.intercept(|_, _| Ok(()));
    hub.settle();
    assert_eq!(hub.work("east"), "shop settings -it");
}
