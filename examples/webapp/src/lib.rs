//! A whole operator: each WebApp gets a default host that no other has, a Deployment, a Service and an Ingress.

mod api;

use api::{Host, v1, v2::WebApp};
use pintle_sdk::k8s_openapi::api::{apps::v1::Deployment, core::v1::Service, networking::v1::Ingress};
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::json;

const PORT: u16 = 8080;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Config {
    /// Ends each default host.
    domain: String,
}

#[controller(crds(v1::WebApp, WebApp))]
fn webapp(_: &Config) -> Controller {
    Controller::of::<WebApp>(reconcile)
        .owns::<Deployment>()
        .owns::<Service>()
        .owns::<Ingress>()
        .mutate(default_host)
        .validate(require_own_host)
        .convert(api::upgrade)
        .convert(api::downgrade)
}

/// The server converts a request to the version that a hook takes, so this serves v1 too.
fn default_host(request: &Admission, app: &mut WebApp) -> Result<()> {
    // With generateName there is no name yet.
    if app.host().is_none() && !app.name().is_empty() {
        let host = format!("{}.{}.{}", app.name(), app.namespace(), request.config::<Config>().domain);
        app.spec.get_or_insert_default().route.get_or_insert_default().host = Some(Host(host));
    }
    Ok(())
}

fn require_own_host(request: &Admission, app: &WebApp) -> Result<()> {
    let host = app.host().ok_or(Error::refusal("give it a name or a host"))?;
    // An object that is already in breach can still be edited, and let go by its finalizers.
    if request.old::<WebApp>()?.is_some_and(|old| old.host() == Some(host)) {
        return Ok(());
    }
    let users = request.query::<WebApp>().fields(&format!("spec.route.host={host}")).list()?;
    match users.iter().find(|other| other.key() != app.key()) {
        Some(other) => Err(Error::refusal(format!("{host} is taken by {}/{}", other.namespace(), other.name()))),
        None => Ok(()),
    }
}

fn reconcile(cx: &Context, app: &WebApp) -> Result<Action> {
    let (spec, labels) = (app.spec.clone().unwrap_or_default(), json!({"web.example.com/app": app.name()}));
    let child = |kind: Kind, spec| Dynamic::new(&kind, app.namespace(), app.name()).with("spec", spec);
    let container = json!({"name": "web", "image": spec.image, "ports": [{"containerPort": PORT}]});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let backend = json!({"service": {"name": app.name(), "port": {"number": PORT}}});
    let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);

    let mut children = cx.children(app);
    children.add(child(
        Kind::of::<Deployment>(),
        json!({"replicas": spec.replicas, "selector": {"matchLabels": labels}, "template": pod}),
    ));
    children.add(child(Kind::of::<Service>(), json!({"selector": labels, "ports": [{"port": PORT}]})));
    // With no host it would get every request.
    if let Some(host) = app.host() {
        children.add(child(Kind::of::<Ingress>(), json!({"rules": [{"host": host, "http": {"paths": paths}}]})));
    }
    let synced = children.sync();

    let deployment = cx.objects(&Kind::of::<Deployment>()).in_namespace(app.namespace()).get(app.name())?;
    let available: u32 = deployment.map(|it| it.field("/status/availableReplicas")).transpose()?.flatten().unwrap_or(0);
    let (wanted, pods) = (spec.replicas.unwrap_or(1), format!("{available} Pod(s) are available"));
    cx.set_condition(
        app,
        match &synced {
            Err(error) => Condition::new("Ready", false, error.reason(), error.message()),
            Ok(report) if !report.foreign.is_empty() => {
                Condition::new("Ready", false, "NameTaken", "Another object has its name")
            }
            Ok(_) if available < wanted => Condition::new("Ready", false, "Starting", pods),
            Ok(_) => Condition::new("Ready", true, "Available", pods),
        },
    )?;
    synced.map(|_| Action::Done)
}

#[cfg(test)]
mod tests;
