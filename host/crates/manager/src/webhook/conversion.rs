//! From a ConversionReview to a plugin's converters, and back.

use std::{sync::Arc, time::Instant};

use pintle_core::{HookRole, Key, Object, Resource, pointer};
use pintle_runtime::{
    api::HostApi,
    fault::{Fault, FaultKind},
    hooks::{conversion, registration::HookRoute},
};
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use smol_str::SmolStr;
use tracing::Instrument;

use super::outcome::{Rejection, RequestInFlight, parse_object, unusable};
use crate::{
    api::Offline,
    plugin::{Converter, HookCall, HookResult, Plugin},
};

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
struct Request<'a> {
    uid: SmolStr,
    #[serde(rename = "desiredAPIVersion")]
    desired: SmolStr,
    #[serde(borrow)]
    objects: Vec<&'a RawValue>,
}

pub(super) async fn review(plugin: &Arc<Plugin>, route: &HookRoute, body: &[u8]) -> Result<String, Rejection> {
    let Review { request: Request { uid, desired, objects } } =
        serde_json::from_slice(body).map_err(Rejection::malformed)?;
    // A version that is still loading converts only what the running one cannot.
    let mut converters = plugin.converters.of(&route.subject);
    let running = plugin.running().and_then(|version| version.converter.clone());
    converters.sort_by_key(|converter| running.as_ref().is_none_or(|running| !Arc::ptr_eq(running, converter)));
    if converters.is_empty() {
        return Err(Rejection::not_loaded(&plugin.name));
    }
    let to = version_in(&desired, &route.subject)?;
    let objects = objects.iter().map(|json| parse(json.get(), &route.subject)).collect::<Result<Vec<_>, _>>()?;

    let (mut tally, mut converted) = (RequestInFlight::begin(plugin, route), Vec::new());
    for object in objects {
        let (key, request) = (Key::of(&SmolStr::default(), &object), format!("{} to {to}", object.resource().version));
        let converting = convert(Offline::logging_for(plugin.clone()), &converters, object, to);
        let result = converting.instrument(plugin.span_about(&key)).await;
        match result {
            Ok(object) => converted.push(object),
            Err(fault) => {
                let message = format!("the plugin {} could not convert {key} from {request}: {fault}", plugin.name);
                let (role, result, at) = (HookRole::Convert, HookResult::Failed, Instant::now());
                tally.note(
                    HookCall { object: key, role, request, result, message: fault.to_string(), at },
                    Some(&fault),
                );
                return Ok(answer(&uid, &json!({"status": "Failure", "message": message}).to_string(), ""));
            }
        }
    }
    tally.result = HookResult::Changed;
    let objects = Vec::from_iter(converted.iter().map(|object| object.json())).join(",");
    Ok(answer(&uid, r#"{"status":"Success"}"#, &objects))
}

/// With the first of `converters` that knows a way.
pub(crate) async fn convert(
    api: Arc<dyn HostApi>,
    converters: &[Arc<Converter>],
    mut object: Arc<Object>,
    to: &str,
) -> Result<Arc<Object>, Fault> {
    let from = object.resource().clone();
    let found = converters.iter().find_map(|converter| {
        Some((converter, conversion::steps(&converter.description.hooks, &from.group, &from.kind, &from.version, to)?))
    });
    let Some((converter, steps)) = found else {
        return Err(Fault::new(FaultKind::Refused, "it has no converter between those versions".to_owned()));
    };
    let _turn = converter.turns.acquire().await;
    for step in steps {
        let json = converter.guest.convert(api.clone(), step, object.clone()).await?;
        let resource = Arc::new(Resource { version: step.to.clone(), ..Resource::clone(&from) });
        let whole = conversion::completed(&object.json(), &json, &resource).map_err(unusable)?;
        object = parse_object(&resource, &whole).map_err(unusable)?;
    }
    Ok(object)
}

fn parse(json: &str, crd: &str) -> Result<Arc<Object>, Rejection> {
    let text = |field| {
        let found = pointer(json, field).and_then(|json| serde_json::from_str::<SmolStr>(json).ok());
        found.ok_or_else(|| Rejection::malformed("an object lacks apiVersion or kind"))
    };
    let ((plural, group), api_version) = (crd.split_once('.').unwrap_or_default(), text("/apiVersion")?);
    let [group, version, plural] = [group, version_in(&api_version, crd)?, plural].map(SmolStr::new);
    let resource = Arc::new(Resource { group, version, kind: text("/kind")?, plural, namespaced: true });
    parse_object(&resource, json).map_err(Rejection::malformed)
}

fn version_in<'a>(api_version: &'a str, crd: &str) -> Result<&'a str, Rejection> {
    let version = api_version.split_once('/').filter(|(group, _)| crd.split_once('.').is_some_and(|it| it.1 == *group));
    Ok(version.ok_or_else(|| Rejection::malformed(format_args!("an API version is not of the group of {crd}")))?.1)
}

fn answer(uid: &str, result: &str, objects: &str) -> String {
    let response = format!(r#"{{"uid":{},"result":{result},"convertedObjects":[{objects}]}}"#, json!(uid));
    format!(r#"{{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","response":{response}}}"#)
}
