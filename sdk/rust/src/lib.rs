//! Write Kubernetes predicates and controllers that run in the Pintle host.
//!
//! A predicate decides which events are worth waking for:
//!
//! ```
//! use pintle_sdk::prelude::*;
//!
//! #[derive(serde::Deserialize)]
//! struct Config {
//!     label: String,
//! }
//!
//! #[predicate]
//! fn accept(event: &Event, config: &Config) -> bool {
//!     let Event::Update { old, new } = event else { return true };
//!     old.label(&config.label) != new.label(&config.label)
//! }
//! ```
//!
//! A controller says what to watch, and reconciles one object at a time. Whatever a reconcile
//! reads from the cache wakes it again when it changes.
//!
//! ```
//! use pintle_sdk::k8s_openapi::api::core::v1::{Namespace, Secret};
//! use pintle_sdk::prelude::*;
//!
//! const TO: &str = "example.com/reflect-to";
//!
//! #[derive(serde::Deserialize)]
//! struct Config {
//!     source_namespace: String,
//! }
//!
//! #[controller]
//! fn reflector(config: &Config) -> Controller {
//!     Controller::of::<Secret>(reflect).in_namespace(&config.source_namespace).owns::<Secret>()
//! }
//!
//! fn reflect(cx: &Context, source: &Secret) -> Result<Action> {
//!     let mut copies = cx.children(source);
//!     if let Some(to) = source.annotation(TO) {
//!         let selector = Selector::parse(to).terminal("InvalidSelector")?;
//!         copies.add_copies(source, cx.list::<Namespace>(&selector)?.iter().map(Namespace::name));
//!     }
//!     copies.sync()?;
//!     Ok(Action::Done)
//! }
//! ```

// Imports point one way: plugin -> controller -> children -> client -> model. The backend is the
// only way to the host, and speaks the model's plain types.
mod backend;
mod children;
mod client;
mod controller;
#[cfg(target_family = "wasm")]
mod export;
pub mod http;
mod model;
mod plugin;
pub mod runtime;
mod schema;
#[cfg(not(target_family = "wasm"))]
pub mod testing;

pub use children::{Children, Report};
pub use client::{Cluster, Ensured, EveryKind, List, Propagation, Query, ServedKind, Write};
pub use controller::{Action, Admission, Context, Controller, Grant, Operation, Predicate, User, Verdict, Watch};
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
pub use model::{
    AnyObject, Condition, Dynamic, Error, Event, FromObject, Key, Kind, Object, Resource, Result, ResultExt, Selector,
    StringMap, named,
};
pub use plugin::{ControllerFn, PredicateFn};
pub use schema::Conditions;
pub use {k8s_openapi, serde_json};

/// Exports `fn(&Event) -> bool` or `fn(&Event, &Config) -> bool` as the crate's predicate.
///
/// It may return `Result<bool>` instead: an error lets the event through, and is counted. The
/// config and the argument `schema` are as for [`macro@controller`].
pub use pintle_sdk_macros::predicate;

/// Exports `fn() -> Controller` or `fn(&Config) -> Controller` as the crate's controller.
///
/// `Config` is any type that serde can deserialize. It is parsed once per instance, and may be
/// taken as `&'static Config`. If it does not parse, or the function returns `Result<Controller>`
/// and fails, the host refuses the load and the last good version keeps serving.
///
/// If `Config` derives schemars' `JsonSchema`, the plugin publishes that schema. To write one by hand,
/// use `#[controller(schema = include_str!("config.schema.json"))]`.
///
/// With `#[controller(crds(v1::Widget, v2::Widget))]`, `pintle build` writes the CRDs of these types.
pub use pintle_sdk_macros::controller;

/// Implements [`trait@Resource`] for a struct with a field `metadata: ObjectMeta`.
///
/// ```
/// use pintle_sdk::prelude::*;
///
/// #[derive(Resource, serde::Serialize, serde::Deserialize)]
/// #[resource(api_version = "example.com/v1")] // `kind = "..."` defaults to the struct's name
/// struct Widget {
///     metadata: ObjectMeta,
///     spec: pintle_sdk::serde_json::Value,
/// }
///
/// assert_eq!(Kind::of::<Widget>(), Kind::new("example.com", "v1", "Widget"));
/// ```
///
/// For a CRD to be derived, the type derives `JsonSchema` too, and skips `metadata` there. `resource` then
/// also takes `plural = "..."`, `short_name = "..."`, `cluster_scoped`, `storage`, and
/// `column(name = "...", path = ".spec.size", type = "integer")`.
pub use pintle_sdk_macros::Resource;

/// What nearly every plugin needs.
pub mod prelude {
    pub use crate::{
        Action, Admission, AnyObject, Cluster, Condition, Conditions, Context, Controller, Dynamic, Error, Event,
        EveryKind, Grant, Key, Kind, Object, ObjectMeta, Operation, Predicate, Resource, Result, ResultExt, Selector,
        Watch, controller, http, named, predicate, runtime,
    };
}

/// What the macros expand to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    #[cfg(target_family = "wasm")]
    pub use crate::export::{defining, filtering, reconciling};
    pub use crate::plugin::{Component, Loaded, controller, predicate};
    pub use crate::schema::{Config, Derived, NotDerived, custom_resource};
}

/// Natively there is nothing to export to, but the function must not look unused.
#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
#[macro_export]
macro_rules! export_predicate {
    ($component:ident) => {
        let _ = <$component as $crate::__private::Component>::load;
    };
}

#[cfg(target_family = "wasm")]
#[doc(hidden)]
#[macro_export]
macro_rules! export_predicate {
    ($component:ident) => {
        $crate::__private::filtering::export_filtering!(
            $component with_types_in $crate::__private::filtering
        );
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_controller {
    ($component:ident) => {
        $crate::export_predicate!($component);
        #[cfg(target_family = "wasm")]
        $crate::__private::reconciling::export_reconciling!(
            $component with_types_in $crate::__private::reconciling
        );
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_definitions {
    ($component:ident) => {
        #[cfg(target_family = "wasm")]
        $crate::__private::defining::export_defining!($component with_types_in $crate::__private::defining);
    };
}
