//! The WebApp's two versions. `pintle build` writes `crds/` from these types, and their doc comments.
//!
//! Each field is optional to serde, even one that the CRD requires. A server-side apply has parts of objects converted.

use pintle_sdk::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub mod v1 {
    use super::*;

    /// A web application. Use v2 for new ones.
    #[derive(Resource, Serialize, Deserialize, JsonSchema)]
    #[resource(api_version = "web.example.com/v1", column(name = "Host", path = ".spec.host"))]
    pub struct WebApp {
        #[schemars(skip)]
        #[serde(default)]
        pub metadata: ObjectMeta,
        #[schemars(required)]
        pub spec: Option<Spec>,
        pub status: Option<Status>,
    }

    #[derive(Serialize, Deserialize, JsonSchema)]
    pub struct Spec {
        #[schemars(required)]
        pub image: Option<Image>,
        /// How many Pods serve it.
        #[schemars(range(max = 100), extend("default" = 1))]
        pub size: Option<u32>,
        pub host: Option<Host>,
    }
}

pub mod v2 {
    use super::*;

    /// A web application: its Pods, their Service, and an Ingress.
    #[derive(Resource, Serialize, Deserialize, JsonSchema)]
    #[resource(api_version = "web.example.com/v2", storage)]
    #[resource(column(name = "Host", path = ".spec.route.host"))]
    #[resource(column(name = "Replicas", path = ".spec.replicas", type = "integer"))]
    #[resource(column(name = "Ready", path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    pub struct WebApp {
        #[schemars(skip)]
        #[serde(default)]
        pub metadata: ObjectMeta,
        #[schemars(required)]
        pub spec: Option<Spec>,
        pub status: Option<Status>,
    }

    #[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
    pub struct Spec {
        #[schemars(required)]
        pub image: Option<Image>,
        /// How many Pods serve it.
        #[schemars(range(max = 100), extend("default" = 1))]
        pub replicas: Option<u32>,
        pub route: Option<Route>,
    }

    /// How requests reach it.
    #[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
    pub struct Route {
        pub host: Option<Host>,
    }

    impl WebApp {
        pub fn host(&self) -> Option<&str> {
            Some(&self.spec.as_ref()?.route.as_ref()?.host.as_ref()?.0)
        }
    }
}

/// The container's image, with a tag that does not move.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "!self.endsWith(':latest')", "message": "pin the image"}]))]
pub struct Image(#[schemars(length(min = 1, max = 512))] pub String);

/// The DNS name that it answers to. NAME.NAMESPACE and the operator's domain if left out.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Host(#[schemars(pattern(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))] pub String);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub conditions: Option<Conditions>,
}

pub fn upgrade(v1::WebApp { metadata, spec, status }: v1::WebApp) -> Result<v2::WebApp> {
    let spec = spec.map(|v1::Spec { image, size, host }| v2::Spec {
        image,
        replicas: size,
        route: host.map(|host| v2::Route { host: Some(host) }),
    });
    Ok(v2::WebApp { metadata, spec, status })
}

pub fn downgrade(v2::WebApp { metadata, spec, status }: v2::WebApp) -> Result<v1::WebApp> {
    let spec = spec.map(|v2::Spec { image, replicas, route }| v1::Spec {
        image,
        size: replicas,
        host: route.and_then(|route| route.host),
    });
    Ok(v1::WebApp { metadata, spec, status })
}
