//! Operators on controller-runtime, as components. tests/depot is the one that most of these run.

mod behaviour;
mod handover;
mod hosted;
mod init;
mod jobset;
mod native;
mod refusals;
mod workbench;

use std::{fs, process::Command, sync::LazyLock};

use native::Native;

use crate::{rig::*, webhooks::serving};

const NAME: &str = "depot";
const CRD: &str = "crates.depot.example.com";
/// Where the native operator runs, and has its Lease.
const HOME: &str = "depot-system";
const LEASE: &str = "depot.example.com";

fn component() -> &'static Component {
    static COMPONENT: LazyLock<Component> = LazyLock::new(|| Component::operator(NAME).precompiled());
    &COMPONENT
}

/// As `pintle init` wrote it, with changes to its spec.
fn manifest(changes: &str) -> Value {
    let mut manifest = yaml(&fs::read_to_string(operator_dir(NAME).join("controller.yaml")).unwrap());
    json_patch::merge(&mut manifest["spec"], &yaml(&format!("{{{changes}}}")));
    manifest
}

/// With the CRD, and all that the component's account needs.
fn new_cluster() -> Cluster {
    let cluster = Cluster::private();
    for name in [HOME, "pintle-system"] {
        cluster.apply(json!({"kind": "Namespace", "metadata": {"name": name}}));
    }
    cluster.apply(operator_dir(NAME).join("crds"));
    cluster.apply_rbac(&manifest(""), &[]);
    cluster
}

/// It has started, and may not be ready.
fn new_host(cluster: &Cluster, changes: &str) -> Host {
    let host = serving(cluster, &cluster.within("pintle-system"));
    host.write("depot.wasm", component());
    host.write_manifest(NAME, &manifest(changes)["spec"]);
    host.start()
}

/// One namespace.
struct Yard(Api);

impl Yard {
    fn new(cluster: &Cluster) -> Self {
        Self(cluster.new_namespace())
    }

    fn crate_of(name: &str, spec: &str) -> Value {
        json!({"apiVersion": "depot.example.com/v1", "kind": "Crate", "metadata": {"name": name}, "spec": yaml(&format!("{{{spec}}}"))})
    }

    fn put(&self, name: &str, spec: &str) -> Value {
        self.0.apply(Self::crate_of(name, spec))
    }

    fn get(&self, version: &str, name: &str) -> Value {
        let path = format!("/apis/depot.example.com/{version}/namespaces/{}/crates/{name}", self.0.namespace);
        self.0.request(reqwest::Method::GET, &path, None).unwrap()
    }

    /// Waits until the status says that all its slots are as they should be.
    #[track_caller]
    fn full(&self, name: &str) -> Value {
        eventually(|| {
            let found = self.get("v1", name);
            let (status, wanted) = (&found["status"], [&found["metadata"]["generation"], &found["spec"]["slots"]]);
            assert_eq!([&status["observedGeneration"], &status["slots"]], wanted, "{found:#}");
            found
        })
    }

    fn secret(&self, name: &str, text: &str) {
        self.0.apply(json!({"kind": "Secret", "metadata": {"name": name}, "stringData": {"text": text}}));
    }

    #[track_caller]
    fn wait_for_text(&self, slot: &str, text: &str) {
        eventually(|| assert_eq!(self.0.get("ConfigMap", slot)["data"]["text"], text));
    }

    /// Gives the number that the operator has for this sticker.
    fn stick(&self, name: &str, sticker: &str) -> Value {
        self.0.patch(
            "Crate",
            name,
            json!({"metadata": {"labels": {"sticker": sticker}, "annotations": {"number": null}}}),
        );
        eventually(|| {
            let number = self.get("v1", name)["metadata"]["annotations"]["number"].take();
            assert!(number.is_string());
            number
        })
    }

    /// Waits until the API server calls all three webhooks.
    fn wait_for_hooks(&self) {
        eventually(|| {
            assert_eq!(self.0.rehearse(Self::crate_of("probe", "")).0.unwrap()["spec"]["slots"], 1);
            assert_contains(
                self.0.rehearse(Self::crate_of("probe", "slots: 11")).0.unwrap_err()["message"].take(),
                &["at most 10"],
            );
            let as_v2 = json!({"apiVersion": "depot.example.com/v2", "kind": "Crate", "metadata": {"name": "probe"}, "spec": {"size": 3}});
            assert_eq!(self.0.rehearse(as_v2).0.unwrap()["spec"]["size"], 3);
        });
    }
}

fn holder(cluster: &Cluster) -> String {
    cluster.within(HOME).get("Lease", LEASE)["spec"]["holderIdentity"].as_str().unwrap_or_default().into()
}

fn is_converted_by_the_host(cluster: &Cluster) -> bool {
    let url =
        cluster.get("CustomResourceDefinition", CRD)["spec"]["conversion"]["webhook"]["clientConfig"]["url"].take();
    url.as_str().unwrap().ends_with(CRD)
}
