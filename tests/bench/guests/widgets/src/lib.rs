//! The benchmarks' work on Widgets.

use std::collections::BTreeMap;

use pintle_sdk::{OwnerReference, k8s_openapi::api::core::v1::ConfigMap, prelude::*, serde_json::json};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    work: Work,
    namespace: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Work {
    ReadWidgets,
    Converge,
    ConvergeByHand,
    Subscribe,
    Admit,
    AdmitWithRead,
}

#[derive(Resource, Serialize, Deserialize)]
#[resource(api_version = "bench.pintle.dev/v1")]
struct Widget {
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Serialize, Deserialize)]
struct Spec {
    image: String,
    replicas: i64,
    selector: BTreeMap<String, String>,
    env: Vec<Variable>,
}

#[derive(Serialize, Deserialize)]
struct Variable {
    name: String,
    value: String,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    config_map: String,
}

#[controller]
fn widgets(Config { work, namespace }: &Config) -> Controller {
    let of = |reconcile: fn(&Context, &Widget) -> Result<Action>| Controller::of(reconcile).in_namespace(namespace);
    let children = Watch::of::<ConfigMap>().in_namespace(namespace);
    match work {
        Work::ReadWidgets => of(|_, _| Ok(Action::Done)),
        Work::Admit => Controller::new().mutate(default_replicas).validate(limit_replicas),
        Work::AdmitWithRead => Controller::new().mutate(default_replicas).validate(limit_replicas_by_policy),
        Work::Converge => of(converge).owns_watch(children),
        Work::ConvergeByHand => of(converge_by_hand).watch(children.to_owner(&Kind::of::<Widget>())),
        Work::Subscribe => of(subscribe),
    }
}

/// As the peers do it, request for request.
fn converge_by_hand(cx: &Context, widget: &Widget) -> Result<Action> {
    let (mut child, status) = wanted(widget);
    if cx.get::<ConfigMap>(widget.namespace(), widget.name())?.is_none_or(|found| found.data != child.data) {
        child.metadata.owner_references = Some(vec![OwnerReference {
            api_version: "bench.pintle.dev/v1".into(),
            kind: "Widget".into(),
            name: widget.name().into(),
            uid: widget.uid().into(),
            controller: Some(true),
            block_owner_deletion: None,
        }]);
        cx.apply(&child)?;
    }
    if widget.status != status {
        let write = cx.write_to(&Kind::of::<Widget>(), widget.namespace(), widget.name());
        write.subresource("status").merge_patch(&json!({ "status": status }))?;
    }
    Ok(Action::Done)
}

/// More than the peers do: these helpers also prune, spare foreign objects and rule out races.
fn converge(cx: &Context, widget: &Widget) -> Result<Action> {
    let (child, status) = wanted(widget);
    let mut children = cx.children(widget);
    children.add(child);
    children.sync()?;
    cx.set_status(widget, &status)?;
    Ok(Action::Done)
}

fn wanted(widget: &Widget) -> (ConfigMap, Status) {
    let Spec { image, replicas, env, .. } = &widget.spec;
    let fixed = [("image".into(), image.clone()), ("replicas".into(), replicas.to_string())];
    let data = env.iter().map(|variable| (variable.name.clone(), variable.value.clone())).chain(fixed).collect();
    (
        ConfigMap { metadata: named(widget.namespace(), widget.name()), data: Some(data), ..ConfigMap::default() },
        Status { observed_generation: widget.generation(), config_map: widget.name().into() },
    )
}

/// Ten subscriptions a Widget: itself, five names and four selectors.
fn subscribe(cx: &Context, widget: &Widget) -> Result<Action> {
    let input = |number| format!("{}-{number}", widget.name());
    for number in 0..5 {
        cx.get::<ConfigMap>(widget.namespace(), &input(number))?;
    }
    for number in 5..9 {
        let selector = Selector::from_labels([("input", input(number).as_str())])?;
        cx.query::<ConfigMap>().in_namespace(widget.namespace()).labels(&selector).list()?;
    }
    Ok(Action::Done)
}

fn default_replicas(_: &Admission, widget: &mut Widget) -> Result<()> {
    widget.spec.replicas = widget.spec.replicas.max(1);
    Ok(())
}

fn limit_replicas(_: &Admission, widget: &Widget) -> Result<()> {
    require_at_most(100, widget)
}

fn limit_replicas_by_policy(request: &Admission, widget: &Widget) -> Result<()> {
    let policy = request.query::<ConfigMap>().in_namespace(widget.namespace()).get("policy")?;
    require_at_most(policy.and_then(|it| it.data?.get("replicas")?.parse().ok()).unwrap_or(0), widget)
}

fn require_at_most(most: i64, widget: &Widget) -> Result<()> {
    if widget.spec.replicas > most { Err(Error::refusal("too many replicas")) } else { Ok(()) }
}
