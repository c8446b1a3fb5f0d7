//! Derives a Go project's CRDs with controller-gen, from kubebuilder's markers.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Context;
use pintle_manager::source;
use pintle_testenv::tools;
use serde_json::Value;

use super::{child, derived, go_module};

const PROGRAM: &str = "controller-gen";
const PACKAGE: &str = "sigs.k8s.io/controller-tools/cmd/controller-gen";
const VERSION: &str = "v0.23.0";
/// A package of API types has it.
const MARKER: &str = "+groupName=";

/// None if it fails for a project that has CRDs of its own, and so may not need it.
pub async fn crds(go: &Path, project: &Path, plugin: &str) -> anyhow::Result<Option<Vec<Value>>> {
    match generate(go, project).await.context("could not derive its CRDs") {
        Err(error) if derived::has_own(project, plugin) => {
            crate::stderr::write(&format!("note: {error:#}\n"));
            Ok(None)
        }
        generated => generated.map(Some),
    }
}

async fn generate(go: &Path, project: &Path) -> anyhow::Result<Vec<Value>> {
    let has_marker = |file| fs::read_to_string(file).is_ok_and(|code| code.contains(MARKER));
    if !go_module::source_files(project).into_iter().any(has_marker) {
        return Ok(Vec::new());
    }
    let mut command = Command::new(program(go).await?);
    // It runs `go list`.
    let path = env::join_paths(go.parent().map(Path::to_owned).into_iter().chain(tools::path_dirs()))?;
    command.current_dir(project).env("PATH", path).args(["crd", "paths=./...", "output:crd:stdout"]);
    Ok(source::parse_documents(Path::new("controller-gen's output"), &child::output_of(command).await?)?)
}

/// The machine's, or else one that is installed once into the user's cache folder.
async fn program(go: &Path) -> anyhow::Result<PathBuf> {
    let own = tools::user_cache_dir().context("the user has no cache folder")?.join(format!("{PROGRAM}-{VERSION}"));
    if let Some(found) = tools::find(PROGRAM, [tools::path_dirs(), vec![own.clone()]].concat()) {
        return Ok(found);
    }
    crate::stderr::write(&format!("Installing {PROGRAM} {VERSION} into {}\n", own.display()));
    let mut install = Command::new(go);
    install
        .args(["install", &format!("{PACKAGE}@{VERSION}")])
        .env("GOBIN", &own)
        .env_remove("GOOS")
        .env_remove("GOARCH");
    child::output_of(install).await.map(|_| own.join(PROGRAM))
}
