//! Finds and reads kubeconfigs.
//!
//! kube has the types, merges them and resolves the context. Its readers are not used: their errors
//! quote the file, `read_from` panics on truncated UTF-16, and `from_env` fails on a missing file.

use std::{net::IpAddr, path::Path};

use anyhow::{Context, anyhow, bail, ensure};
use http::Uri;
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;

/// The parser recurses, with large frames. A kubeconfig needs about six.
const MAX_DEPTH: usize = 20;

/// Added to an auth-provider's config: the file and the user that it came from, for renewed tokens to go back to.
pub(crate) const PROVIDER_FILE: &str = "pintle.dev/file";
pub(crate) const PROVIDER_USER: &str = "pintle.dev/user";

/// Looks where controller-runtime does: the flag, `KUBECONFIG`, the pod's ServiceAccount, and last
/// `~/.kube/config`. Without a `context` it takes the current one.
pub async fn load(explicit: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    if let Some(path) = explicit {
        return from_file(path, context).await;
    }
    if let Some(list) = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        // Like kubectl, pass over the files that do not exist.
        let mut merged = None;
        for path in std::env::split_paths(&list).filter(|path| path.exists()) {
            merged = Some(merged.unwrap_or_else(Kubeconfig::default).merge(read(&path)?)?);
        }
        let merged = merged.with_context(|| format!("no file in KUBECONFIG={} exists", list.display()))?;
        return resolve(merged, context).await.with_context(|| format!("cannot use KUBECONFIG={}", list.display()));
    }
    if context.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
        return Config::incluster().context("cannot use the pod's ServiceAccount");
    }
    let default = std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists());
    from_file(&default.context("found no cluster: pass --kubeconfig, set KUBECONFIG, or run in a pod")?, context).await
}

pub(crate) async fn from_file(path: &Path, context: Option<&str>) -> anyhow::Result<Config> {
    resolve(read(path)?, context).await.with_context(|| format!("cannot use the kubeconfig {}", path.display()))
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
    resolve(kubeconfig, None).await
}

/// Paths in a kubeconfig are relative to its own folder.
pub(crate) fn read(path: &Path) -> anyhow::Result<Kubeconfig> {
    let read = || anyhow::Ok((parse(&std::fs::read(path)?)?, std::path::absolute(path)?));
    let (mut kubeconfig, path) = read().with_context(|| format!("cannot read the kubeconfig {}", path.display()))?;
    let resolve = |file: &mut String| *file = path.with_file_name("").join(&file).to_string_lossy().into();
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        cluster.certificate_authority.iter_mut().for_each(resolve);
    }
    for (name, user) in kubeconfig.auth_infos.iter_mut().filter_map(|it| Some((&it.name, it.auth_info.as_mut()?))) {
        if let Some(provider) = &mut user.auth_provider {
            provider.config.insert(PROVIDER_FILE.into(), path.to_string_lossy().into());
            provider.config.insert(PROVIDER_USER.into(), name.clone());
        }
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

async fn resolve(mut kubeconfig: Kubeconfig, asked: Option<&str>) -> anyhow::Result<Config> {
    let contexts: Vec<_> = kubeconfig.contexts.iter().map(|named| named.name.as_str()).collect();
    let Some(name) = asked.or(kubeconfig.current_context.as_deref()) else {
        bail!("it has no current-context; its contexts are {contexts:?}");
    };
    let which = if asked.is_some() { "the context" } else { "its current-context" };
    let named = kubeconfig.contexts.iter().find(|named| named.name == name);
    let context = named.with_context(|| format!("{which} {name:?} is not among {contexts:?}"))?.context.clone();
    let (context, options) =
        (context.unwrap_or_default(), KubeConfigOptions { context: Some(name.into()), ..Default::default() });

    let user = kubeconfig.auth_infos.iter().find(|named| Some(&named.name) == context.user.as_ref());
    let has_credentials = user.and_then(|named| named.auth_info.as_ref()).is_some_and(|user| {
        let texts = [&user.token_file, &user.username, &user.client_certificate, &user.client_certificate_data];
        texts.into_iter().any(Option::is_some)
            || user.token.is_some()
            || user.exec.is_some()
            || user.auth_provider.is_some()
    });
    let mut names_proxy = false;
    let cluster = kubeconfig.clusters.iter_mut().find(|named| named.name == context.cluster);
    if let Some(cluster) = cluster.and_then(|named| named.cluster.as_mut()) {
        names_proxy = cluster.proxy_url.is_some();
        let has_authority = cluster.certificate_authority.is_some() || cluster.certificate_authority_data.is_some();
        // Credentials never go out in the clear unless the kubeconfig says `http://`.
        let is_secure = has_authority || has_credentials || cluster.insecure_skip_tls_verify == Some(true);
        if let Some(server) = cluster.server.as_mut().filter(|server| !server.contains("://")) {
            server.insert_str(0, if is_secure { "https://" } else { "http://" });
        }
    }

    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    // kube would send loopback traffic to $HTTPS_PROXY too, and refuse a proxy that has no scheme.
    config.proxy_url.take_if(|_| !names_proxy && is_loopback(&config.cluster_url));
    if let Some(proxy) = config.proxy_url.as_mut().filter(|proxy| proxy.scheme().is_none()) {
        *proxy = format!("http://{proxy}").parse()?;
    }
    Ok(config)
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
