//! The contract's generated types, and conversions between them and the model.

use std::time::Duration;

use pintle_core::{ApiError, request};
use pintle_runtime::{api::Level, gathered};
use smol_str::SmolStr;

use crate::limits::{check_key_bytes, clip};

wasmtime::component::bindgen!({
    path: "wit",
    inline: "
        package pintle:host;
        world plugin {
            include pintle:plugin/operator-plugin@0.1.0;
            export pintle:plugin/definitions@0.1.0;
            export pintle:plugin/metrics@0.1.0;
        }
    ",
    world: "pintle:host/plugin",
    imports: {
        "pintle:plugin/api": async | trappable,
        "pintle:plugin/cache.confirm": async | trappable,
        "pintle:plugin/cache.get": async | trappable,
        "pintle:plugin/cache.list-objects": async | trappable,
        "pintle:plugin/children": async | trappable,
        "pintle:plugin/edits": async | trappable,
        "pintle:plugin/http": async | trappable,
        "pintle:plugin/runtime.secret": async | trappable,
        default: trappable,
    },
    exports: { default: async },
});

pub(crate) use self::{
    exports::pintle::plugin::{
        admission, configurable, controller, conversion, definitions, mapper, metrics, predicate,
    },
    pintle::plugin::{api, cache, children, edits, http, objects, runtime},
};

impl From<objects::KindRef> for pintle_core::KindRef {
    fn from(objects::KindRef { cluster, group, version, kind }: objects::KindRef) -> Self {
        Self { cluster: cluster.into(), group: group.into(), version: version.into(), kind: kind.into() }
    }
}

impl From<api::Target> for request::Target {
    fn from(api::Target { kind, namespace, name, subresource }: api::Target) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into(), subresource: subresource.into() }
    }
}

impl TryFrom<objects::Key> for pintle_core::Key {
    type Error = ApiError;

    fn try_from(objects::Key { cluster, group, kind, namespace, name }: objects::Key) -> Result<Self, ApiError> {
        let parts = [cluster, group, kind, namespace, name];
        check_key_bytes(parts.iter().map(String::len).sum())?;
        let [cluster, group, kind, namespace, name] = parts.map(SmolStr::from);
        Ok(Self { cluster, group, kind, namespace, name })
    }
}

impl From<&pintle_core::Key> for objects::Key {
    fn from(key: &pintle_core::Key) -> Self {
        let [cluster, group, kind, namespace, name] =
            [&key.cluster, &key.group, &key.kind, &key.namespace, &key.name].map(SmolStr::to_string);
        Self { cluster, group, kind, namespace, name }
    }
}

impl From<controller::Failure> for request::Failure {
    fn from(failure: controller::Failure) -> Self {
        Self { reason: clip(failure.reason), message: clip(failure.message) }
    }
}

impl From<controller::Outcome> for request::Outcome {
    fn from(outcome: controller::Outcome) -> Self {
        match outcome {
            controller::Outcome::Done => Self::Done,
            controller::Outcome::RequeueAfter(millis) => Self::RequeueAfter(Duration::from_millis(millis)),
            controller::Outcome::Error(retry) => Self::Error {
                failure: retry.failure.into(),
                max_retries: retry.max_retries,
                min_delay: Duration::from_millis(retry.min_delay_ms.unwrap_or(0)),
            },
            controller::Outcome::Terminal(failure) => Self::Terminal(failure.into()),
        }
    }
}

impl From<runtime::Level> for Level {
    fn from(level: runtime::Level) -> Self {
        match level {
            runtime::Level::Trace => Self::Trace,
            runtime::Level::Debug => Self::Debug,
            runtime::Level::Info => Self::Info,
            runtime::Level::Warn => Self::Warn,
            runtime::Level::Error => Self::Error,
        }
    }
}

impl From<metrics::Family> for gathered::MetricFamily {
    fn from(metrics::Family { name, help, type_, samples }: metrics::Family) -> Self {
        let sample = |metrics::Sample { name, labels, value }| gathered::Sample { name, labels, value };
        Self { name, help, kind: type_, samples: samples.into_iter().map(sample).collect() }
    }
}
