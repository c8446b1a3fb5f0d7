//! Calls a plugin's webhooks as the API server and the host would.

use serde::Serialize;
use serde_json::Value;

use super::carry_over::carry_over;
use super::handle::Json;
use crate::controller::admission::Details;
use crate::controller::hooks::{Hook, Request};
use crate::controller::{Operation, Running};
use crate::model::{AnyObject, Error, Object, Result};

/// A request for [`TestController::admit`](super::TestController::admit). Its objects may be typed, or JSON.
pub struct TestRequest {
    object: Option<Json>,
    old: Option<Json>,
    details: Details,
}

impl TestRequest {
    pub fn create(object: impl Serialize) -> Self {
        Self::new(Operation::Create, Some(Json::new("", object)), None)
    }

    pub fn update(old: impl Serialize, new: impl Serialize) -> Self {
        Self::new(Operation::Update, Some(Json::new("", new)), Some(Json::new("", old)))
    }

    pub fn delete(old: impl Serialize) -> Self {
        Self::new(Operation::Delete, None, Some(Json::new("", old)))
    }

    pub fn by(mut self, username: &str, groups: &[&str]) -> Self {
        self.details.user_info.username = username.into();
        self.details.user_info.groups = groups.iter().map(|group| group.to_string()).collect();
        self
    }

    pub fn dry_run(mut self) -> Self {
        self.details.dry_run = true;
        self
    }

    fn new(operation: Operation, object: Option<Json>, old: Option<Json>) -> Self {
        Self { object, old, details: Details { operation, ..Details::default() } }
    }
}

/// What the hooks have made of a request.
#[derive(Debug)]
#[non_exhaustive]
pub struct Admitted {
    /// The message with which it was refused, if it was.
    pub refusal: Option<String>,
    pub warnings: Vec<String>,
    /// As it would be stored. Null for a delete.
    pub object: Value,
}

pub(super) fn admit(running: &Running, TestRequest { mut object, old, mut details }: TestRequest) -> Result<Admitted> {
    let subject = Object::new(object.clone().or(old.clone()).expect("a request has an object"));
    (details.namespace, details.name) = (subject.namespace().into(), subject.name().into());
    let (details, mut warnings, mut refusal) = (serde_json::to_string(&details)?, Vec::new(), None);
    let roles = if object.is_some() { &["mutate", "validate"][..] } else { &["validate"] };
    for hook in roles.iter().flat_map(|role| hooks_for(running, role, &subject)) {
        let [new, old] = [&object, &old].map(|it| it.clone().map(Object::new));
        let answer = hook.admit(Request { object: new, old, details: details.clone() }, running.config)?;
        warnings.extend(answer.warnings);
        if let Some(status) = answer.refusal {
            refusal = serde_json::from_str::<Value>(&status)?["message"].as_str().map(String::from);
            break;
        }
        if let (Some([before, after]), Some(object)) = (answer.change, &mut object) {
            object.value = carry_over(&object.value, &serde_json::from_str(&before)?, &serde_json::from_str(&after)?);
        }
    }
    Ok(Admitted { refusal, warnings, object: object.map(|object| object.value).unwrap_or_default() })
}

/// Takes one step: to `version` if it can, or else to a version that has a converter to it.
pub(super) fn convert(running: &Running, value: Value, version: &str) -> Result<Value> {
    let object = Object::new(Json::new("", &value));
    let mut kind = object.kind();
    if kind.version == version {
        return Ok(value);
    }
    let gives = |hook: &&Hook| hook.to.as_deref() == Some(version);
    let leads_on = |hook: &&Hook| {
        let mut next = running.hooks.iter().filter(gives);
        next.any(|next| next.kind.kind == kind.kind && Some(&next.kind.version) == hook.to.as_ref())
    };
    let converters = || hooks_for(running, "convert", &object);
    let step = converters().find(gives).or_else(|| converters().find(leads_on));
    let step = step.ok_or_else(|| {
        Error::new("InvalidArgument", format!("no converter leads from {} to {version}", kind.version))
    })?;
    let mut converted: Value = serde_json::from_str(&step.apply(&object)?)?;
    kind.version = step.to.clone().unwrap_or_default();
    (converted["apiVersion"], converted["kind"]) = (kind.api_version().into(), kind.kind.into());
    crate::model::json::drop_nulls(&mut converted);
    convert(running, converted, version)
}

fn hooks_for<'a>(running: &'a Running, role: &'a str, object: &'a Object) -> impl Iterator<Item = &'a Hook> {
    running.hooks.iter().filter(move |hook| hook.role == role && hook.kind.matches(&object.kind()))
}
