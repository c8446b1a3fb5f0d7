//! Webhooks, and the schemas that follow from types.

use pintle_sdk::__private::{Config, Derived, NotDerived, custom_resource};
use pintle_sdk::k8s_openapi::api::core::v1::ConfigMap;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};
use pintle_sdk::testing::{TestCluster, TestController, TestRequest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! version {
    ($name:ident, $api_version:literal, $field:ident) => {
        #[derive(Resource, Serialize, Deserialize, JsonSchema)]
        #[resource(api_version = $api_version, kind = "Box", plural = "boxen", storage, short_name = "bx")]
        #[resource(column(name = "Size", path = ".size", type = "integer"))]
        struct $name {
            #[schemars(skip)]
            metadata: ObjectMeta,
            /// How many.
            $field: Option<u32>,
        }
    };
}
version!(V1, "a.io/v1", size);
version!(V2, "a.io/v2", count);
version!(V3, "a.io/v3", amount);

fn a_box(size: Value) -> Value {
    json!({"apiVersion": "a.io/v1", "kind": "Box", "metadata": {"namespace": "shop", "name": "a"}, "size": size, "unknown": 1})
}

fn load(cluster: &TestCluster, controller: Controller) -> TestController {
    cluster.load(|| controller, json!({})).unwrap()
}

#[test]
fn validation_sees_what_mutation_made_and_unknown_fields_stay() {
    let cluster = TestCluster::new();
    let hooks = Controller::new()
        .validate(|request, it: &V1| {
            let old = request.old::<V1>()?.and_then(|old| old.size);
            let (user, dry_run) = (&request.user().username, request.is_dry_run());
            request.warn(format!("{:?} by {user}, {dry_run}: {old:?} to {:?}", request.operation(), it.size));
            Ok(())
        })
        .mutate(|_, it: &mut V1| {
            it.size.get_or_insert(1);
            Ok(())
        });
    let plugin = load(&cluster, hooks);
    let admitted =
        plugin.admit(TestRequest::update(a_box(json!(2)), a_box(Value::Null)).by("ops", &[]).dry_run()).unwrap();
    assert_eq!((admitted.object, admitted.refusal), (a_box(json!(1)), None));
    assert_eq!(admitted.warnings, ["Update by ops, true: Some(2) to Some(1)"]);
    assert_eq!(
        plugin.admit(TestRequest::delete(a_box(Value::Null))).unwrap().warnings,
        ["Delete by , false: None to None"]
    );
}

#[test]
fn a_refusal_and_a_malformed_object_refuse_and_a_failed_read_only_fails() {
    let cluster = TestCluster::new();
    let plugin = load(
        &cluster,
        Controller::new().validate(|request, _: &V1| {
            request.get::<ConfigMap>("shop", "permit")?.map(drop).ok_or(Error::refusal("no permit"))
        }),
    );
    let refusal = |size| plugin.admit(TestRequest::create(a_box(size))).map(|admitted| admitted.refusal);
    assert_eq!(refusal(json!(1)).unwrap().unwrap(), "no permit");
    assert!(refusal(json!("big")).unwrap().unwrap().contains("unexpected shape at size"));
    cluster.intercept(|_, _| Err(Error::new("NotSynced", "not yet")));
    assert!(refusal(json!(1)).unwrap_err().is("NotSynced"));
}

#[test]
fn converters_chain_and_must_be_of_one_kind() {
    let cluster = TestCluster::new();
    let chain = Controller::new()
        .convert(|it: V1| Ok(V2 { metadata: it.metadata, count: it.size }))
        .convert(|it: V2| Ok(V3 { metadata: it.metadata, amount: it.count }));
    let plugin = load(&cluster, chain);
    let converted = plugin.convert(a_box(json!(2)), "v3").unwrap();
    assert_eq!([&converted["apiVersion"], &converted["amount"]], [&json!("a.io/v3"), &json!(2)]);
    assert_eq!(plugin.convert(converted, "v1").unwrap_err().message(), "no converter leads from v3 to v1");
    let wrong = || Controller::new().convert(|_: V1| Ok(ConfigMap::default()));
    assert!(cluster.load(wrong, json!({})).is_err_and(|error| error.message().contains("two versions of one kind")));
}

#[test]
fn a_type_tells_its_crd_and_a_config_its_schema_only_if_it_derives_one() {
    let entry = custom_resource::<V1>();
    assert_eq!(json!([entry["plural"], entry["storage"], entry["shortNames"]]), json!(["boxen", true, ["bx"]]));
    assert_eq!(entry["columns"], json!([{"name": "Size", "jsonPath": ".size", "type": "integer"}]));
    assert_eq!(entry["schema"]["properties"]["size"]["description"], "How many.");
    #[expect(clippy::needless_borrow, reason = "this is what the macros write")]
    let schemas = [(&Config::<V1>::NEW).schema(), (&Config::<TestCluster>::NEW).schema()];
    assert_eq!(schemas.map(|schema| schema.is_some()), [true, false]);
}
