//! Projects in Go.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, ensure};
use async_trait::async_trait;
use pintle_testenv::tools;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{Parser, Payload};
use wit_component::ComponentEncoder;

use super::{
    Kind, Language, child, contract, controller_gen,
    go_module::{SDK, SDK_MODULE, project_name, read_go_mod},
    kubebuilder::{self, Linkage},
    language::{Compiled, Toolchain},
    scaffold::Scaffold,
};

pub struct Go;

impl Language for Go {
    fn name(&self) -> &'static str {
        "go"
    }

    fn marker(&self) -> &'static str {
        "go.mod"
    }

    fn main_file(&self) -> &'static str {
        "main.go"
    }

    fn test_command(&self) -> &'static str {
        "go test"
    }

    fn scaffold(&self, kind: Kind, project: &Scaffold) -> anyhow::Result<()> {
        match kind {
            Kind::Predicate => {
                project.file("main.go", include_str!("templates/go/predicate/main.go"))?;
                project.file("main_test.go", include_str!("templates/go/predicate/main_test.go"))?;
            }
            Kind::Controller => {
                project.file("main.go", include_str!("templates/go/controller/main.go"))?;
                project.file("main_test.go", include_str!("templates/go/controller/main_test.go"))?;
                project.file("greeting.go", include_str!("templates/go/controller/greeting.go"))?;
            }
        }
        // The versions that this SDK was tested with.
        let module = include_str!("../../embedded/go/go.mod").replacen(SDK_MODULE, "example.com/{{name}}", 1);
        project
            .template("go.mod", &format!("{module}\nrequire {SDK_MODULE} v0.0.0\n\nreplace {SDK_MODULE} => ./sdk\n"))?;
        project.file("go.sum", include_str!("../../embedded/go/go.sum"))?;
        project.template(".gitignore", "/{{name}}.wasm\n")?;

        project.file("sdk/LICENSE", include_str!("../../embedded/LICENSE"))?;
        project.tree("sdk", &SDK)
    }

    fn is_source(&self, path: &Path) -> bool {
        let is_code = path.extension().is_some_and(|it| it == "go" || it == "mod" || it == "sum");
        is_code && !path.to_string_lossy().ends_with("_test.go") || kubebuilder::bears_on_crds(path)
    }

    /// One that is too old for the project's `go.mod` says so itself, or fetches a newer one.
    fn toolchain(&self, dir: &Path) -> anyhow::Result<Box<dyn Toolchain>> {
        let go = tools::find("go", [tools::path_dirs(), tools::environment_dirs()].concat());
        let go = go.context("found no go on PATH. Install Go from https://go.dev/dl")?;
        Ok(Box::new(GoBuild { project: dir.into(), go }))
    }
}

struct GoBuild {
    project: PathBuf,
    go: PathBuf,
}

#[async_trait]
impl Toolchain for GoBuild {
    async fn compile(&self) -> anyhow::Result<Compiled> {
        let scratch = tempfile::tempdir().context("could not make a temporary folder")?;
        let output = scratch.path().join("module.wasm");
        let mut go = Command::new(&self.go);
        go.current_dir(&self.project).env("GOOS", "wasip1").env("GOARCH", "wasm");
        // c-shared makes a module that starts once and is then called. The other two keep this
        // machine out of it, so that the same source gives the same digest.
        go.args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-o"]).arg(&output);
        let linkage = Linkage::prepare(&self.project)?;
        go.args(linkage.iter().flat_map(Linkage::arguments));
        if linkage.is_some() {
            // A workspace does not go with another go.mod.
            go.env("GOWORK", "off");
        }
        child::output_of(go).await?;

        let go_mod = read_go_mod(&self.project)?;
        let name = project_name(&go_mod).context("go.mod names no module")?;
        let module = fs::read(&output).context("go wrote no module")?;
        let component = tokio::task::spawn_blocking(|| component_of(module));
        let crds = match linkage {
            Some(_) => kubebuilder::crds(&self.project).await,
            None => controller_gen::crds(&self.go, &self.project, name).await,
        };
        Ok(Compiled { name: name.into(), wasm: component.await??, crds: crds? })
    }
}

/// Go writes a core module for WASI 0.1, and cannot say in it which contract it has.
fn component_of(mut module: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    let mut exports = Vec::new();
    for payload in Parser::new(0).parse_all(&module) {
        if let Payload::ExportSection(section) = payload? {
            exports.extend(section.into_iter().flatten().map(|export| export.name));
        }
    }
    let has = |function| exports.iter().any(|name| name.starts_with("pintle:plugin/") && name.ends_with(function));
    ensure!(has("#accept"), "the program is no plugin: it imports neither {SDK_MODULE}/controller nor /predicate");
    let worlds = [("#gather", "whole-program"), ("#convert", "operator-plugin"), ("#reconcile", "controller-plugin")];
    let world = worlds.into_iter().find(|(function, _)| has(function)).map_or("predicate-plugin", |(_, world)| world);

    contract::embed(&mut module, world)?;
    let encoder = ComponentEncoder::default().module(&module)?;
    encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?.encode()
}
