//! Adds an entry point, a manifest and the CRDs to a project.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use pintle_core::{
    Grants,
    manifest::{ComponentSource, LeaseRef, Limits, validate_name},
};
use serde::Serialize;

use super::{
    code::GoCode,
    grants,
    linkage::{self, ENTRY_FILE},
    notes::Remarks,
    program::ManagerProgram,
    rendered::{OVERLAY, Rendered},
    webhooks::{Webhook, WebhookSet},
};
use crate::workbench::{crds, derived, draft::ManifestDraft, go_module};

const MANIFEST_FILE: &str = "controller.yaml";

/// A process has no limit on a reconcile's time, and one instance holds all that the program keeps.
const LIMITS: Limits = Limits { memory: 512 << 20, timeout: Duration::from_secs(300), writes_per_minute: None };

/// As sdk/go-operator reads it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Config<'a> {
    field_manager: &'a str,
    args: &'a [String],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: &'a BTreeMap<String, String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    webhooks: &'a [Webhook],
}

pub struct Initialized {
    /// Relative to the project.
    pub written: Vec<PathBuf>,
    pub notes: Remarks,
}

/// Writes nothing unless it has understood the whole project, and replaces no file.
pub async fn init(project: &Path) -> anyhow::Result<Initialized> {
    let go_mod = go_module::read_go_mod(project)?;
    let module = go_module::project_name(&go_mod).context("go.mod names no module")?;
    linkage::check_library(&go_mod)?;
    let code = GoCode::read(project)?;
    let mut written = vec![code.main_file.with_file_name(ENTRY_FILE), MANIFEST_FILE.into()];
    for file in &written {
        ensure!(
            project.join(file).symlink_metadata().is_err(),
            "{} exists already: remove it to start again",
            file.display()
        );
    }
    ensure!(project.join(OVERLAY).is_dir(), "{} has no {OVERLAY}, as kubebuilder's projects do", project.display());
    let rendered = Rendered::of(project).await?;
    let (manifest, notes) = manifest_of(module, &rendered, &code)?;

    let definitions = rendered.crds();
    derived::write(project, module, &definitions)?;
    for (file, text) in written.iter().zip([include_str!("../templates/go/entry.go.txt"), &manifest]) {
        fs::write(project.join(file), text).with_context(|| format!("could not write {}", file.display()))?;
    }
    written.extend((!definitions.is_empty()).then(|| crds::FOLDER.into()));
    Ok(Initialized { written, notes })
}

pub(super) fn manifest_of(module: &str, rendered: &Rendered, code: &GoCode) -> anyhow::Result<(String, Remarks)> {
    let name = module.to_lowercase().replace(['_', '~'], "-");
    validate_name(&name).context("the end of the module's path cannot name a controller")?;
    let mut notes = Remarks::new();
    let program = ManagerProgram::of(rendered, &mut notes)?;
    let mut grants = grants::of(rendered, &program, &mut notes)?;
    let lease = lease_of(code, &program, &mut grants, &mut notes);
    let webhooks = WebhookSet::of(rendered, &mut notes)?;
    code.note_obstacles(&mut notes);
    let mut seen = HashSet::new();
    notes.retain(|note| seen.insert(note.clone()));

    let config =
        Config { field_manager: &program.binary, args: &program.args, env: &program.env, webhooks: &webhooks.config };
    let draft = ManifestDraft {
        reconciler: ComponentSource::File(format!("{module}.wasm").into()),
        config: Some(config),
        grants: grants.0,
        admission: webhooks.admission(),
        conversion: rendered.converted().map(Into::into).collect(),
        clusters: BTreeMap::new(),
        lease,
        limits: Some(LIMITS),
    };
    let intro = format!("From {OVERLAY}. The grants are the rights that the operator's account has. Review them.");
    Ok((draft.text(&name, &[&[intro], &notes[..]].concat())?, notes))
}

fn lease_of(code: &GoCode, program: &ManagerProgram, grants: &mut Grants, notes: &mut Remarks) -> Option<LeaseRef> {
    let Some(name) = code.option("LeaderElectionID") else {
        notes.push("The code has no literal LeaderElectionID. Name the operator's Lease in lease, or stop the operator before the component runs.".into());
        return None;
    };
    if !program.args.iter().any(|arg| arg.contains("leader-elect") && !arg.ends_with("=false")) {
        notes.push("The Deployment does not ask for leader election. Unless the operator holds its Lease, stop it before the component runs.".into());
    }
    let namespace = code.option("LeaderElectionNamespace").filter(|it| !it.is_empty()).unwrap_or(&program.namespace);
    let lease = LeaseRef { namespace: namespace.into(), name: name.into() };
    grants::allow(grants, &lease.accesses());
    Some(lease)
}
