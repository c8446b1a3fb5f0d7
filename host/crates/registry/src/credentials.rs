//! Registry logins, from Docker's config format. No error here quotes what it read.
//!
//! The `docker_credential` crate does not fit. It knows no wildcards, repository paths or `registrytoken`,
//! prefers `auths` to `credsStore` where Docker does the opposite, and would run a helper that a Secret names.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{self, Write},
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use pintle_core::Digest;
use serde::{Deserialize, de::DeserializeOwned};

use crate::Reference;

const DOCKER_HUB: &str = "docker.io";
/// The name under which `docker login` files Docker Hub.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

/// What a credential helper gives as the user, when the secret is an identity token.
const TOKEN_USER: &str = "<token>";

#[derive(Clone, PartialEq)]
#[cfg_attr(test, derive(Debug))]
pub enum Login {
    Anonymous,
    Basic(String, String),
    /// Goes to the registry as it is.
    Bearer(String),
    /// An OAuth refresh token, which the registry's token service takes in place of a password.
    IdentityToken(String),
}

impl Login {
    /// Tells accounts apart, and gives none away.
    pub(crate) fn fingerprint(&self, registry: &str) -> Digest {
        let account = match self {
            Self::Anonymous => [""; 2],
            Self::Basic(username, password) => [username.as_str(), password],
            Self::Bearer(token) | Self::IdentityToken(token) => ["", token],
        };
        Digest::of([registry, account[0], account[1]].join("\n").as_bytes())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DockerConfig {
    auths: BTreeMap<String, Entry>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    /// `USERNAME:PASSWORD` in base64.
    auth: String,
    #[serde(alias = "Username")]
    username: String,
    #[serde(alias = "Secret")]
    password: String,
    identitytoken: String,
    registrytoken: String,
}

/// The login in a pull secret, of either type that the kubelet takes.
pub fn secret_login<'a>(entry: impl Fn(&str) -> Option<&'a [u8]>, reference: &Reference) -> anyhow::Result<Login> {
    let auths = match (entry(".dockerconfigjson"), entry(".dockercfg")) {
        (Some(config), _) => parse::<DockerConfig>(config)?.auths,
        (None, Some(auths)) => parse(auths)?,
        (None, None) => bail!("it has no key .dockerconfigjson; make it with `kubectl create secret docker-registry`"),
    };
    best_entry(&auths, reference).with_context(|| format!("it has no login for {}", reference.registry()))?.login()
}

/// The login that `docker push` would use, which may mean asking a credential helper.
pub fn docker_login(reference: &Reference) -> anyhow::Result<Login> {
    let in_home = || Some(env::home_dir()?.join(".docker"));
    let Some(dir) = env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(in_home) else {
        return Ok(Login::Anonymous);
    };
    let path = dir.join("config.json");
    let config: DockerConfig = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Login::Anonymous),
        read => (|| parse(&read?))().with_context(|| format!("cannot use {}", path.display()))?,
    };
    let server = if reference.registry() == DOCKER_HUB { DOCKER_HUB_KEY } else { reference.registry() };
    let helper = config.cred_helpers.get(server).unwrap_or(&config.creds_store);
    if !helper.is_empty()
        && let Some(entry) = ask_helper(helper, server)?
    {
        return entry.login();
    }
    best_entry(&config.auths, reference).map_or(Ok(Login::Anonymous), Entry::login)
}

/// None if it has no login for `server`.
fn ask_helper(helper: &str, server: &str) -> anyhow::Result<Option<Entry>> {
    let program = format!("docker-credential-{helper}");
    let run = || {
        let mut child = Command::new(&program).arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        // A helper that does not read this says so by its exit status.
        let _ = child.stdin.take().map(|mut input| input.write_all(server.as_bytes()));
        child.wait_with_output()
    };
    let output = run().with_context(|| format!("cannot run {program}"))?;
    if output.status.success() {
        return parse(&output.stdout).map(Some).with_context(|| format!("cannot use the answer of {program}"));
    }
    match String::from_utf8_lossy(&output.stdout).contains("credentials not found") {
        true => Ok(None),
        false => bail!("{program} failed: {}", output.status),
    }
}

/// A key is a host, in which `*` stands for one label, and perhaps the start of a repository. The
/// one that says most wins.
fn best_entry<'a>(auths: &'a BTreeMap<String, Entry>, reference: &Reference) -> Option<&'a Entry> {
    let fit = |key: &str| {
        let key = key.split_once("://").map_or(key, |(_, rest)| rest);
        let (host, path) = key.split_once('/').unwrap_or((key, ""));
        let host = if ["index.docker.io", "registry-1.docker.io"].contains(&host) { DOCKER_HUB } else { host };
        let path = Some(path.trim_end_matches('/')).filter(|path| !["v1", "v2"].contains(path)).unwrap_or("");
        let [given, wanted] = [host, reference.registry()].map(|host| host.split('.').collect::<Vec<_>>());
        let is_host = given.len() == wanted.len() && given.iter().zip(wanted).all(|(&a, b)| a == "*" || a == b);
        let is_path = path.is_empty() || format!("{}/", reference.repository()).starts_with(&format!("{path}/"));
        (is_host && is_path).then_some((path.len(), !host.contains('*')))
    };
    let fitting = auths.iter().filter_map(|(key, entry)| Some((fit(key)?, entry)));
    fitting.max_by_key(|(fit, _)| *fit).map(|(_, entry)| entry)
}

impl Entry {
    fn login(&self) -> anyhow::Result<Login> {
        if !self.registrytoken.is_empty() {
            return Ok(Login::Bearer(self.registrytoken.clone()));
        }
        if !self.identitytoken.is_empty() {
            return Ok(Login::IdentityToken(self.identitytoken.clone()));
        }
        if !self.auth.is_empty() {
            let pair = BASE64_STANDARD.decode(self.auth.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            let pair = pair.as_deref().and_then(|pair| pair.split_once(':'));
            let (username, password) = pair.context("`auth` is not USERNAME:PASSWORD in base64")?;
            return Ok(Login::Basic(username.into(), password.into()));
        }
        Ok(match self.username.as_str() {
            "" => Login::Anonymous,
            TOKEN_USER => Login::IdentityToken(self.password.clone()),
            _ => Login::Basic(self.username.clone(), self.password.clone()),
        })
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> anyhow::Result<T> {
    serde_json::from_slice(json)
        .map_err(|error| anyhow!("it is not in Docker's format, at line {}, column {}", error.line(), error.column()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn login(config: serde_json::Value, reference: &str) -> anyhow::Result<Login> {
        let config = config.to_string();
        secret_login(|key| (key == ".dockerconfigjson").then_some(config.as_bytes()), &reference.parse().unwrap())
    }

    #[test]
    fn the_key_that_says_most_about_a_reference_gives_its_login() {
        let keys = [DOCKER_HUB_KEY, "*.example.com", "https://a.example.com/v2/", "a.example.com/team", "b.test:5000"];
        let auths: BTreeMap<_, _> = keys.map(|key| (key, json!({"username": key, "password": "p"}))).into();
        for (reference, key) in [
            ("library/x", Some(keys[0])),
            ("b.example.com/x", Some(keys[1])),
            ("a.example.com/teammate/x", Some(keys[2])),
            ("a.example.com/team/x", Some(keys[3])),
            ("b.test:5000/x", Some(keys[4])),
            ("b.test/x", None),
            ("a.example.com.test/x", None),
        ] {
            let expected = key.map(|key| Login::Basic(key.into(), "p".into()));
            assert_eq!(login(json!({"auths": auths}), reference).ok(), expected, "{reference}");
        }
    }

    #[test]
    fn a_secret_gives_its_own_token_and_its_helpers_are_ignored() {
        let auths = json!({"a.test": {"registrytoken": "t"}});
        let config = json!({"auths": auths, "credsStore": "absent", "credHelpers": {"a.test": "absent"}});
        assert_eq!(login(config, "a.test/x").unwrap(), Login::Bearer("t".into()));
    }

    #[test]
    fn an_identity_token_wins_over_the_placeholder_beside_it() {
        for entry in [json!({"auth": "MDAwOg==", "identitytoken": "t"}), json!({"Username": TOKEN_USER, "Secret": "t"})]
        {
            assert_eq!(
                login(json!({"auths": {"a.test": entry}}), "a.test/x").unwrap(),
                Login::IdentityToken("t".into())
            );
        }
    }

    #[test]
    fn an_error_does_not_quote_the_secret() {
        for config in [json!({"auths": "hunter2"}), json!({"auths": {"a.test": {"auth": "hunter2"}}})] {
            let error = format!("{:#}", login(config, "a.test/x").unwrap_err());
            assert!(error.contains("is not") && !error.contains("hunter2"), "{error}");
        }
    }
}
