//! From a plugin's folder to a running controller, by way of a real registry.

mod components;
mod install;
mod manual;
mod mirrors;
mod packages;
mod protocol;
mod signatures;
mod upgrades;

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use crate::rig::*;

fn scripted(version: u16) -> Component {
    Component::fixture("scripted").version(version)
}

fn bench_for(registry: &Registry) -> Bench {
    Bench::with(Host::new(&Cluster::shared()).args(&[&registry.flag()]).timer("retry-cap", "200ms"))
}

fn write_manifest(bench: &Bench, reconciler: &Value, changes: &str) {
    let mut spec = bench.spec(changes);
    spec["reconciler"] = reconciler.clone();
    bench.host.write_manifest(SCRIPTED, &spec);
}

/// Someone with a plugin's folder, a login for a registry, and an administrator's kubeconfig.
struct Author {
    registry: Registry,
    home: TempDir,
}

impl Author {
    fn new() -> Self {
        let author = Self { registry: Registry::plain(), home: temp_dir() };
        let (cache, compiled) =
            (author.home.path().join("pintle"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled"));
        [&cache, &compiled, &author.folder().join("crds")].into_iter().for_each(|dir| fs::create_dir_all(dir).unwrap());
        symlink(compiled, cache.join("compiled")).unwrap();
        author
    }

    fn folder(&self) -> PathBuf {
        self.home.path().join("plugin")
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder().join(name), content).unwrap();
    }

    /// Run in the folder.
    fn command(&self, args: &[&str]) -> Command {
        let mut command = pintle_command();
        command
            .current_dir(self.folder())
            .env("DOCKER_CONFIG", self.registry.dir())
            .env("XDG_CACHE_HOME", self.home.path());
        command.args(args);
        command
    }

    fn push(&self, repository_and_tag: &str) -> Output {
        run(&mut self.command(&["push", ".", &self.registry.reference(repository_and_tag), &self.registry.flag()]))
    }

    /// Of the folder, with a pull secret in `api`'s namespace. It does not answer the question.
    fn install_command(&self, cluster: &Cluster, api: &Api) -> Command {
        Registry::store_login(api, &self.registry.docker_config(Registry::PASSWORD));
        let mut command =
            self.command(&["install", ".", "--registry", &self.registry.address(), &self.registry.flag()]);
        command
            .args(["--namespace", &api.namespace, "--pull-secret=pull", "--timeout=1m"])
            .env("KUBECONFIG", cluster.admin_kubeconfig());
        command
    }
}

/// An author whose plugin is the scripted fixture behind the gate, and a host for it.
struct Shipment {
    author: Author,
    bench: ObjectBench,
}

impl Shipment {
    fn new() -> Self {
        let author = Author::new();
        let shipment = Self { bench: ObjectBench::new(&[&author.registry.flag(), "--timer=retry-cap=200ms"]), author };
        shipment.author.write("gate.wasm", Component::fixture("gate"));
        shipment.release(1, "");
        shipment
    }

    /// Puts this version in the folder, with these changes to [`Bench::spec`].
    fn release(&self, version: u16, changes: &str) {
        let mut spec = self.bench.spec(changes);
        spec["predicates"] = self.bench.spec(GATED)["predicates"].take();
        self.author.write("controller.yaml", self.bench.manifest(spec).to_string());
        self.author.write("scripted.wasm", scripted(version));
    }

    fn install(&self, args: &[&str]) -> Output {
        run(self.author.install_command(&self.bench.cluster, &self.bench.api).arg("--yes").args(args))
    }

    /// `rollback` or `uninstall`.
    fn undo(&self, command: &str) -> Output {
        run(self
            .author
            .command(&[command, &self.bench.name, "--yes"])
            .env("KUBECONFIG", self.bench.cluster.admin_kubeconfig()))
    }

    fn account(&self) -> String {
        format!("plugin-{}", self.bench.name)
    }

    fn may(&self, verb: &str, resource: &str) -> bool {
        self.bench.api.may(&self.bench.api.account_name(&self.account()), verb, resource)
    }
}
