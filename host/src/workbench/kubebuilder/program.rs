//! How the operator's Deployment runs it.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Container, EnvVar, PodSpec},
};

use super::{
    notes::Remarks,
    rendered::{OVERLAY, Rendered},
};

/// What kubebuilder calls both the container and the binary.
const MANAGER: &str = "manager";

pub struct ManagerProgram {
    pub namespace: String,
    pub account: String,
    /// The API server takes it for the field manager of each write that names none.
    pub binary: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

impl ManagerProgram {
    pub fn of(rendered: &Rendered, notes: &mut Remarks) -> anyhow::Result<Self> {
        let deployments = rendered.all::<Deployment>("Deployment")?;
        let pods = deployments.iter().filter_map(|it| Some((it, it.spec.as_ref()?.template.spec.as_ref()?)));
        let all = pods.flat_map(|(deployment, pod)| pod.containers.iter().map(move |it| (deployment, pod, it)));
        let (managers, others): (Vec<_>, Vec<_>) = all.partition(|(.., container)| container.name == MANAGER);
        let (deployment, pod, container) = match (&managers[..], &others[..]) {
            ([only], _) | ([], [only]) => *only,
            _ => bail!("{OVERLAY} must have one Deployment with a container named {MANAGER}"),
        };
        let namespace =
            deployment.metadata.namespace.clone().with_context(|| format!("{OVERLAY} sets no namespace"))?;
        let account = pod.service_account_name.clone().unwrap_or("default".into());
        let mut program = Self { namespace, account, binary: MANAGER.into(), args: Vec::new(), env: BTreeMap::new() };
        program.take_env(container, notes);
        program.take_command(container, notes);

        let companions = others.iter().map(|(.., it)| *it).chain(pod.init_containers.iter().flatten());
        for name in companions.map(|it| &it.name).filter(|name| **name != container.name && *name != "kube-rbac-proxy")
        {
            notes.push(format!("The container {name} is left out. Run it by itself if the operator needs it."));
        }
        note_volumes(pod, container, notes);
        Ok(program)
    }

    fn take_env(&mut self, container: &Container, notes: &mut Remarks) {
        // A component has one thread, and Go would fail to start more.
        for EnvVar { name, value, value_from } in container.env.iter().flatten().filter(|it| it.name != "GOMAXPROCS") {
            let field = value_from.as_ref().map(|from| from.field_ref.as_ref().map(|it| it.field_path.as_str()));
            let value = match field {
                None => self.expand(value.as_deref().unwrap_or_default()),
                Some(Some("metadata.namespace")) => self.namespace.clone(),
                Some(_) => {
                    notes.push(format!("The variable {name} is left out, since a Pod would supply it. Give it in config.env, unless it is secret."));
                    continue;
                }
            };
            self.env.insert(name.clone(), value);
        }
        if container.env_from.iter().flatten().next().is_some() {
            notes
                .push("The variables of envFrom are left out. Give them in config.env, unless they are secret.".into());
        }
    }

    fn take_command(&mut self, container: &Container, notes: &mut Remarks) {
        let mut command = container.command.iter().flatten();
        match command.next() {
            Some(path) => self.binary = path.rsplit('/').next().unwrap_or(path).into(),
            None => notes.push(format!("The container has no command, so config.fieldManager is a guess. Make it the binary's name, if that is not {MANAGER}.")),
        }
        let mut given = command.chain(container.args.iter().flatten());
        while let Some(arg) = given.next() {
            // The host has the certificates, and a component would not find these.
            let flag = arg.split('=').next().unwrap_or_default();
            if !(flag.starts_with('-') && (flag.ends_with("cert-path") || flag.ends_with("cert-dir"))) {
                self.args.push(self.expand(arg));
            } else if flag == arg {
                given.next();
            }
        }
    }

    /// As the kubelet does.
    fn expand(&self, text: &str) -> String {
        let expand = |part: &str| {
            self.env.iter().fold(part.to_owned(), |part, (name, value)| part.replace(&format!("$({name})"), value))
        };
        Vec::from_iter(text.split("$$").map(expand)).join("$")
    }
}

fn note_volumes(pod: &PodSpec, container: &Container, notes: &mut Remarks) {
    for mount in container.volume_mounts.iter().flatten() {
        let is_secret = pod.volumes.iter().flatten().any(|it| it.name == mount.name && it.secret.is_some());
        if !(is_secret && mount.mount_path.starts_with("/tmp/k8s-") && mount.mount_path.ends_with("-certs")) {
            notes.push(format!("The volume at {} is left out, since a component has no files.", mount.mount_path));
        }
    }
}
