//! Runs a kubeconfig's credential plugin. No error quotes its standard output, where the token is.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::{process::Command, time::timeout};

use super::credential::{ClientCertificate, Credential, Issued, bearer};

/// Long enough for a person to log in, where the plugin asks for that.
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

pub(super) async fn run(plugin: &ExecConfig) -> anyhow::Result<Issued> {
    let program = plugin.command.as_deref().context("the credential plugin has no command")?;
    let child = command(program, plugin).spawn().map_err(|error| {
        let hint = plugin.install_hint.as_ref().map(|hint| format!(". {}", hint.trim())).unwrap_or_default();
        anyhow!("cannot run the credential plugin {program}: {error}{hint}")
    })?;
    let late = |_| anyhow!("the credential plugin {program} did not finish within {TIMEOUT:?}");
    let output = timeout(TIMEOUT, child.wait_with_output()).await.map_err(late)??;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "the credential plugin {program} failed ({}): {}",
        output.status,
        complaint.trim()
    );
    read(&output.stdout).with_context(|| format!("the credential plugin {program} printed no ExecCredential"))
}

fn command(program: &str, plugin: &ExecConfig) -> Command {
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    let mut info = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": is_interactive},
    });
    if let Some(cluster) = &plugin.cluster {
        info["spec"]["cluster"] = json!(cluster);
    }
    let variables = plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let mut command = Command::new(program);
    command.args(plugin.args.iter().flatten()).envs(variables).env("KUBERNETES_EXEC_INFO", info.to_string());
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
    // A plugin tells a person how to log in on its standard error.
    command.stderr(if io::stderr().is_terminal() { Stdio::inherit() } else { Stdio::piped() });
    command.stdout(Stdio::piped()).kill_on_drop(true);
    command
}

/// YAML, as client-go takes it, though plugins print JSON.
fn read(output: &[u8]) -> anyhow::Result<Issued> {
    let ExecCredential { status } = serde_saphyr::from_slice(output).ok().context("it has the wrong shape")?;
    let given = |field: Option<String>| field.filter(|text| !text.is_empty());
    let certificate = given(status.client_certificate_data).zip(given(status.client_key_data));
    let credential = Credential {
        bearer: given(status.token).as_deref().map(bearer).transpose()?,
        certificate: certificate
            .map(|(chain, key)| Arc::new(ClientCertificate { chain: chain.into(), key: key.into() })),
    };
    ensure!(credential != Credential::default(), "it has neither a token nor a certificate with its key");
    let expiry = given(status.expiration_timestamp).map(|text| text.parse::<Timestamp>()).transpose();
    Ok(Issued { credential, expiry: expiry.context("its expirationTimestamp is no time")? })
}
