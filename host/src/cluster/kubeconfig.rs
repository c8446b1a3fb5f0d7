//! Finds and reads kubeconfigs.

use std::path::Path;

use anyhow::{Context, anyhow, bail};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};

/// Looks where controller-runtime does: the flag, `KUBECONFIG`, the pod's ServiceAccount, and last
/// `~/.kube/config`.
pub async fn load(explicit: Option<&Path>) -> anyhow::Result<Config> {
    if let Some(path) = explicit {
        return from_file(path).await;
    }
    if let Some(list) = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        // Like kubectl, pass over the files that do not exist.
        let mut merged = None;
        for path in std::env::split_paths(&list).filter(|path| path.exists()) {
            merged = Some(merged.unwrap_or_else(Kubeconfig::default).merge(read(&path)?)?);
        }
        let merged = merged.with_context(|| format!("no file in KUBECONFIG={} exists", list.display()))?;
        return current_context(merged).await.with_context(|| format!("cannot use KUBECONFIG={}", list.display()));
    }
    if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
        return Config::incluster().context("cannot use the pod's ServiceAccount");
    }
    let default = std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists());
    from_file(&default.context("found no cluster: pass --kubeconfig, set KUBECONFIG, or run in a pod")?).await
}

pub(super) async fn from_file(path: &Path) -> anyhow::Result<Config> {
    current_context(read(path)?).await.with_context(|| format!("cannot use the kubeconfig {}", path.display()))
}

/// Whoever can write the Secret must not thereby run programs on the host or read its files.
pub(super) async fn from_secret(content: &[u8]) -> anyhow::Result<Config> {
    // The parser's message would quote the credentials.
    let parsed = str::from_utf8(content).ok().and_then(|text| Kubeconfig::from_yaml(text).ok());
    let kubeconfig = parsed.context("it is not a kubeconfig")?;
    let of_users = kubeconfig.auth_infos.iter().filter_map(|named| named.auth_info.as_ref()).flat_map(|user| {
        [
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", user.token_file.is_some()),
            ("client-certificate", user.client_certificate.is_some()),
            ("client-key", user.client_key.is_some()),
        ]
    });
    let clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let of_clusters = clusters.map(|cluster| ("certificate-authority", cluster.certificate_authority.is_some()));
    if let Some((field, _)) = of_users.chain(of_clusters).find(|(_, present)| *present) {
        bail!("it uses `{field}`, but a kubeconfig from a Secret may hold only inline credentials");
    }
    current_context(kubeconfig).await
}

fn read(path: &Path) -> anyhow::Result<Kubeconfig> {
    // The lines after the first quote the file, credentials and all.
    Kubeconfig::read_from(path).map_err(|error| {
        anyhow!(
            "cannot read the kubeconfig {}: {}",
            path.display(),
            error.to_string().lines().next().unwrap_or_default()
        )
    })
}

async fn current_context(kubeconfig: Kubeconfig) -> anyhow::Result<Config> {
    Ok(Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?)
}
