//! A bench whose controller is a Controller object.

use std::{ops::Deref, process::Command};

use super::{Bench, Cluster, Host, Output, Value, condition, eventually, json, pintle, run, unique};

/// Such objects are cluster-wide, so each test's hosts select only that test's own.
pub struct ObjectBench {
    bench: Bench,
    /// Of the object, and the value of its label `test`.
    pub name: String,
}

impl ObjectBench {
    /// With a host that has started, and no object yet.
    pub fn new(args: &[&str]) -> Self {
        let cluster = Cluster::named("controller-objects");
        cluster.apply(pintle(&["crd"]).success());
        Self::with(Host::new(&cluster).args(args))
    }

    pub fn with(host: Host) -> Self {
        let name = unique("object");
        Self { bench: Bench::with(host.args(&[&format!("--controller-selector=test={name}")])), name }
    }

    /// Another host for the same object and Widgets, with directories of its own.
    pub fn replica(&self, args: &[&str]) -> Bench {
        let host = Host::new(&self.cluster).args(args).args(&[&format!("--controller-selector=test={}", self.name)]);
        Bench { api: self.api.clone(), ..Bench::with(host) }
    }

    pub fn manifest(&self, spec: Value) -> Value {
        let metadata = json!({"name": self.name, "labels": {"test": self.name}});
        json!({"apiVersion": "pintle.dev/v1alpha1", "kind": "Controller", "metadata": metadata, "spec": spec})
    }

    /// Applies the object, from [`Bench::spec`], and does not wait.
    pub fn apply(&self, changes: &str) -> Value {
        self.cluster.apply(self.manifest(self.spec(changes)))
    }

    /// The same with this source for the reconciler.
    pub fn apply_from(&self, reconciler: &Value, changes: &str) -> Value {
        let mut spec = self.spec(changes);
        spec["reconciler"] = reconciler.clone();
        self.cluster.apply(self.manifest(spec))
    }

    pub fn object(&self) -> Value {
        self.cluster.get("Controller", &self.name)
    }

    /// Waits until the newest generation is ready, and returns the status.
    pub fn ready(&self) -> Value {
        eventually(|| self.status_with("Ready"))
    }

    /// Waits until the newest generation has stalled in this way, and returns the status.
    pub fn stalled(&self, reason: &str, message: &[&str]) -> Value {
        eventually(|| {
            let status = self.status_with("Stalled");
            assert_eq!(condition(&status, "Ready")["status"], "False");
            assert_eq!(condition(&status, "Stalled")["reason"], reason, "{status:#}");
            super::assert_contains(condition(&status, "Stalled")["message"].clone(), message);
            status
        })
    }

    pub fn kubectl(&self, args: &[&str]) -> Output {
        let mut kubectl = Command::new("kubectl");
        kubectl.env("HOME", self.host.dir()).arg("--kubeconfig").arg(self.cluster.admin_kubeconfig());
        run(kubectl.args(args))
    }

    fn status_with(&self, holding: &str) -> Value {
        let object = self.object();
        let found = condition(&object["status"], holding);
        assert_eq!(found["status"], "True", "{:#}", object["status"]);
        assert_eq!(found["observedGeneration"], object["metadata"]["generation"]);
        assert_eq!(object["status"]["observedGeneration"], object["metadata"]["generation"]);
        object["status"].clone()
    }
}

impl Deref for ObjectBench {
    type Target = Bench;

    fn deref(&self) -> &Bench {
        &self.bench
    }
}

impl Bench {
    /// The version of the fixture that reconciles a new Widget.
    pub fn serving_version(&self) -> Value {
        self.reconciled(&self.widget(&unique("probe"), "value: 1"))["version"].take()
    }
}
