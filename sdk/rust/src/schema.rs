//! JSON Schemas from a plugin's types: that of its config, and those from which `pintle build` makes CRDs.

use std::borrow::Cow;
use std::marker::PhantomData;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Resource;

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// An entry of the contract's `custom-resources`.
pub fn custom_resource<T: Resource + JsonSchema>() -> Value {
    let mut entry = T::definition();
    (entry["apiVersion"], entry["kind"], entry["schema"]) = (T::API_VERSION.into(), T::KIND.into(), schema_of::<T>());
    entry
}

/// `(&Config::<C>::NEW).schema()` gives the schema of `C` if it has one. A method that needs no further
/// reference wins, and only [`Derived`] has that.
pub struct Config<C>(PhantomData<C>);

impl<C> Config<C> {
    pub const NEW: Self = Self(PhantomData);
}

pub trait Derived {
    fn schema(&self) -> Option<String>;
}

impl<C: JsonSchema> Derived for Config<C> {
    fn schema(&self) -> Option<String> {
        Some(schema_of::<C>().to_string())
    }
}

pub trait NotDerived {
    fn schema(&self) -> Option<String> {
        None
    }
}

impl<C> NotDerived for &Config<C> {}

/// `status.conditions`, for a type that a CRD is derived from. It keeps each entry as it is, so a
/// converter can move it. [`Cluster::set_conditions`](crate::Cluster::set_conditions) writes them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Conditions(Vec<Value>);

impl JsonSchema for Conditions {
    fn schema_name() -> Cow<'static, str> {
        "Conditions".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
            "items": {
                "type": "object",
                "required": ["type", "status"],
                "properties": {
                    "type": {"type": "string"},
                    "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
                    "reason": {"type": "string"},
                    "message": {"type": "string"},
                    "observedGeneration": {"type": "integer", "format": "int64"},
                    "lastTransitionTime": {"type": "string", "format": "date-time"},
                },
            },
        })
    }
}
