//! Finds and reads kubeconfigs.
//!
//! kube has the types, merges them and resolves the context. Its readers are not used: their errors
//! quote the file, `read_from` panics on truncated UTF-16, and `from_env` fails on a missing file.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;

/// The parser recurses, with large frames. A kubeconfig needs about six.
const MAX_DEPTH: usize = 20;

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

pub(crate) async fn from_file(path: &Path) -> anyhow::Result<Config> {
    current_context(read(path)?).await.with_context(|| format!("cannot use the kubeconfig {}", path.display()))
}

/// Whoever can write the Secret must not thereby run programs on the host or read its files.
pub(crate) async fn from_secret(content: &[u8]) -> anyhow::Result<Config> {
    let kubeconfig = parse(content)?;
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

/// Paths in a kubeconfig are relative to its own folder.
fn read(path: &Path) -> anyhow::Result<Kubeconfig> {
    let read = || anyhow::Ok((parse(&std::fs::read(path)?)?, std::path::absolute(path)?));
    let (mut kubeconfig, path) = read().with_context(|| format!("cannot read the kubeconfig {}", path.display()))?;
    let resolve = |file: &mut String| *file = path.with_file_name("").join(&file).to_string_lossy().into();
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.certificate_authority.iter_mut().for_each(resolve);
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        // A bare command is looked up in PATH.
        let command = user.exec.as_mut().and_then(|exec| exec.command.as_mut()).filter(|command| command.contains('/'));
        let files = [user.client_certificate.as_mut(), user.client_key.as_mut(), user.token_file.as_mut(), command];
        files.into_iter().flatten().for_each(resolve);
        // To kubectl an inline token is only what serves if the file does not.
        user.token.take_if(|_| user.token_file.as_ref().is_some_and(|file| Path::new(file).is_file()));
    }
    Ok(kubeconfig)
}

/// The errors are our own, because a parser's would quote the credentials.
fn parse(bytes: &[u8]) -> anyhow::Result<Kubeconfig> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_malformed, "invalid {}; save it as UTF-8", encoding.name());
    let options =
        serde_saphyr::options! { budget: serde_saphyr::budget! { max_depth: MAX_DEPTH }, with_snippet: false };
    let documents = serde_saphyr::from_str_multiple_with_options::<Value, Vec<_>>(&text, options);
    let documents = documents.map_err(|error| match error.location() {
        _ if matches!(error, serde_saphyr::Error::Budget { .. }) => {
            anyhow!("it is too large, or nested more than {MAX_DEPTH} deep")
        }
        Some(location) => anyhow!("invalid YAML at line {}", location.line()),
        None => anyhow!("invalid YAML"),
    })?;
    documents.into_iter().try_fold(Kubeconfig::default(), |merged, mut document| {
        drop_blanks(&mut document);
        entries(&mut document, "users", "user").try_for_each(tidy_token)?;
        let next = serde_path_to_error::deserialize(document).map_err(|error| match error.path().iter().len() {
            0 => anyhow!("it is not a kubeconfig"),
            _ => anyhow!("{} has the wrong shape, or lacks a field", error.path()),
        })?;
        Ok(merged.merge(next)?)
    })
}

/// kubectl writes a setting that is unset as `""`, and kube would take that for its value.
fn drop_blanks(document: &mut Value) {
    // It insists on a context's `cluster`, though.
    let is_blank = |name: &str, value: &Value| value == "" && name != "cluster";
    let drop_from = |settings: &mut Value| {
        settings.as_object_mut().into_iter().for_each(|settings| settings.retain(|name, value| !is_blank(name, value)));
    };
    drop_from(document);
    for (list, entry) in [("clusters", "cluster"), ("users", "user"), ("contexts", "context")] {
        entries(document, list, entry).for_each(drop_from);
    }
}

/// kube panics on a token that cannot go in a header, and a final newline is an easy slip.
fn tidy_token(user: &mut Value) -> anyhow::Result<()> {
    if let Some(Value::String(token)) = user.get_mut("token") {
        *token = token.trim().into();
        ensure!(!token.contains(char::is_control), "a user's token has a line break or a control character in it");
    }
    Ok(())
}

fn entries<'a>(document: &'a mut Value, list: &str, entry: &'a str) -> impl Iterator<Item = &'a mut Value> {
    let items = document.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
    items.filter_map(move |item| item.get_mut(entry))
}

async fn current_context(kubeconfig: Kubeconfig) -> anyhow::Result<Config> {
    let contexts: Vec<_> = kubeconfig.contexts.iter().map(|named| &named.name).collect();
    match &kubeconfig.current_context {
        None => bail!("it has no current-context; its contexts are {contexts:?}"),
        Some(name) if !contexts.contains(&name) => bail!("its current-context {name:?} is not among {contexts:?}"),
        Some(_) => Ok(Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?),
    }
}
