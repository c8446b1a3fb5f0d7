//! Answers a registry's challenge: with the login itself, or with a token that is got for it.

use anyhow::{Context, ensure};
use reqwest::{Client, RequestBuilder, Response, Url, header::WWW_AUTHENTICATE};
use serde::Deserialize;

use crate::Login;

pub(crate) enum Challenge {
    Basic,
    Bearer { realm: Url, service: Option<String> },
}

impl Challenge {
    /// None if the answer has none that Pintle knows.
    pub fn of(refusal: &Response) -> anyhow::Result<Option<Self>> {
        let headers = refusal.headers().get_all(WWW_AUTHENTICATE).iter();
        let all: Vec<_> =
            headers.filter_map(|it| http_auth::parse_challenges(it.to_str().ok()?).ok()).flatten().collect();
        let named = |scheme| all.iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case(scheme));
        let Some(bearer) = named("bearer") else { return Ok(named("basic").map(|_| Self::Basic)) };
        let parameter =
            |name| bearer.params.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1.to_unescaped());
        let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
        let realm = realm.context("the registry does not say where to get a token")?;
        let is_downgrade = refusal.url().scheme() == "https" && realm.scheme() != "https";
        ensure!(!is_downgrade, "the registry asks for its login to be sent without TLS");
        Ok(Some(Self::Bearer { realm, service: parameter("service") }))
    }
}

pub(crate) fn token_request(
    client: &Client,
    realm: Url,
    service: Option<&str>,
    scope: &str,
    login: &Login,
) -> RequestBuilder {
    let mut parameters = vec![("scope", scope)];
    parameters.extend(service.map(|service| ("service", service)));
    match login {
        Login::IdentityToken(token) => {
            parameters.extend([("grant_type", "refresh_token"), ("refresh_token", token), ("client_id", "pintle")]);
            client.post(realm).form(&parameters)
        }
        _ => authorize(client.get(realm).query(&parameters), login),
    }
}

/// Token services answer with either field, or with both.
pub(crate) fn token_in(answer: &[u8]) -> anyhow::Result<Login> {
    #[derive(Deserialize)]
    struct Answer {
        token: Option<String>,
        access_token: Option<String>,
    }
    let token = serde_json::from_slice::<Answer>(answer).ok().and_then(|it| it.access_token.or(it.token));
    token.map(Login::Bearer).context("the registry's token service gave no token")
}

pub(crate) fn authorize(request: RequestBuilder, login: &Login) -> RequestBuilder {
    match login {
        Login::Basic(username, password) => request.basic_auth(username, Some(password)),
        Login::Bearer(token) => request.bearer_auth(token),
        Login::Anonymous | Login::IdentityToken(_) => request,
    }
}
