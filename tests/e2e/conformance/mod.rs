//! One suite for every language: each case runs against the Rust, Go and Python guests, and against a
//! frozen build. tests/fixtures/conformance/README.md says what a guest does.

mod children;
mod exports;
mod hooks;
mod imports;
mod stage;
mod swap;

use std::collections::BTreeSet;

use stage::Stage;
use wit_parser::{Function, Resolve};

use crate::rig::*;

/// Makes a test of each case for each guest, and notes the functions that the case checks.
macro_rules! suite {
    (
        first release: {$($module:ident::$case:ident covers $functions:expr;)*}
        later: {$($new_module:ident::$new_case:ident covers $new_functions:expr;)*}
    ) => {
        const COVERED: &[&str] = &[$($functions,)* $($new_functions,)*];
        suite!(@guest rust, Component::language("rust"), $($module::$case)* $($new_module::$new_case)*);
        suite!(@guest go, Component::language("go"), $($module::$case)* $($new_module::$new_case)*);
        suite!(@guest python, Component::language("python"), $($module::$case)* $($new_module::$new_case)*);
        // This one cannot learn. Change no case to suit it.
        suite!(@guest frozen, Component::frozen("conformance-0.1.0"), $($module::$case)*);
    };
    (@guest $name:ident, $guest:expr, $($module:ident::$case:ident)*) => {
        mod $name {
            use super::*;
            $(
                #[test]
                fn $case() {
                    $module::$case($guest.precompiled());
                }
            )*
        }
    };
}

suite! {
    first release: {
        imports::an_object_tells_all_its_parts covers "
            object.kind object.name object.namespace object.uid object.generation object.resource-version
            object.label object.labels object.annotation object.annotations object.owners object.finalizers
            object.deleting object.field object.to-json";
        imports::cached_and_live_reads_agree_and_only_the_live_ones_ask covers "
            cache.get cache.list-objects api.get api.list-objects";
        imports::discovery_tells_what_is_served covers "
            cache.kinds cache.stale-groups served-kind.group served-kind.kind served-kind.plural served-kind.namespaced
            served-kind.versions served-kind.verbs served-kind.crd-labels served-kind.stale served-kind.granted
            served-kind.forbidden served-kind.synced";
        imports::each_write_reaches_the_server covers "
            api.create api.update api.apply api.patch api.delete api.record-event";
        imports::an_error_tells_whose_it_is covers "error.code error.reason error.message error.retry-after-ms";
        imports::the_surroundings_answer covers "
            runtime.controller-name runtime.secret runtime.log runtime.now runtime.random-bytes runtime.enqueue
            runtime.add-to-counter runtime.set-gauge http.send";
        imports::a_call_may_read_more_than_fits_in_memory_and_an_instance_serves_many covers "";
        imports::a_recorded_reconcile_replays_with_no_cluster covers "";
        exports::a_bad_config_is_refused covers "configurable.config-schema configurable.check-config runtime.config";
        exports::predicates_see_every_event_and_a_mapper_names_keys covers "
            controller.describe predicate.accept mapper.map runtime.callback";
        exports::it_can_stand_in_front_of_another_reconciler covers "predicate.accept";
        exports::each_outcome_is_honoured covers "controller.reconcile";
    }
    later: {
        children::a_parent_gets_its_children_a_status_and_a_finalizer covers "
            children.sync edits.set-status edits.set-conditions edits.add-finalizer";
        children::children_go_with_their_owner_but_outlast_one_that_orphans_them_or_leaves covers "
            children.clean-up edits.remove-finalizer";
        children::ensure_writes_what_differs_and_a_delete_follows_a_confirm covers "edits.ensure cache.confirm";
        imports::a_reconcile_learns_what_has_changed covers "cache.changes cache.discard-changes";
        hooks::hooks_default_validate_and_convert_with_no_reconciler covers "
            admission.validate admission.mutate conversion.convert";
    }
}

/// `INTERFACE.FUNCTION`, or `RESOURCE.METHOD`.
fn functions_in(resolve: &Resolve) -> BTreeSet<String> {
    let is_ours = |package| resolve.packages[package].name.namespace == "pintle";
    let ours = resolve.interfaces.iter().filter(|(_, interface)| interface.package.is_some_and(is_ours));
    let name = |interface: &str, function: &Function| match function.name.split_once(']') {
        Some((_, method)) => method.to_owned(),
        None => format!("{interface}.{}", function.name),
    };
    ours.flat_map(|(_, it)| it.functions.values().map(move |function| name(it.name.as_ref().unwrap(), function)))
        .collect()
}

/// The kubebuilder tests cover these, since only an operator on controller-runtime has them.
const OF_OPERATORS: [&str; 3] = ["api.record-event-with", "error.details", "metrics.gather"];

/// But for those, and for what only `pintle build` calls, which the workbench's tests cover.
fn contract() -> BTreeSet<String> {
    let mut resolve = Resolve::new();
    resolve.push_dir(checkout().join("wit")).unwrap();
    let is_for_all = |name: &String| !name.starts_with("definitions.") && !OF_OPERATORS.contains(&name.as_str());
    functions_in(&resolve).into_iter().filter(is_for_all).collect()
}

#[test]
fn the_suite_covers_every_function_of_the_contract() {
    let covered: BTreeSet<_> = COVERED.iter().flat_map(|names| names.split_whitespace().map(String::from)).collect();
    assert_eq!(Vec::from_iter(contract().symmetric_difference(&covered)), [""; 0]);
}

/// These two linkers drop an import that nothing calls, so a guest cannot merely be said to use one.
#[test]
fn the_compiled_guests_use_every_function_of_the_contract() {
    for language in ["rust", "go"] {
        let guest = Component::language(language);
        let component = match wasmparser::Parser::is_component(guest.as_ref()) {
            true => guest.as_ref().to_vec(),
            false => wit_component::ComponentEncoder::default().module(guest.as_ref()).unwrap().encode().unwrap(),
        };
        let used = functions_in(wit_component::decode(&component).unwrap().resolve());
        assert_eq!(Vec::from_iter(contract().difference(&used)), [""; 0], "{language}");
    }
}

#[test]
fn a_custom_kind_never_passes_for_built_in_while_the_crds_are_being_listed() {
    const CRD_LIST: &str = "customresourcedefinitions limit=";
    let cluster = Cluster::shared();
    let proxy = Proxy::to(&cluster);
    proxy.answer(CRD_LIST, 503);
    let host = Host::new(&cluster).through(&proxy).timer("sync-wait", "1m");
    let stage = Stage::with(host, &Component::language("rust").precompiled());
    eventually(|| assert!(!proxy.requests(CRD_LIST).is_empty()));
    // The next try is a second away, and discovery has long answered by then.
    stage.write(|_| {});
    proxy.heal();

    let [widgets] = stage.results_of([json!({"call": "cache.kinds", "group": "example.com", "name": "Widget"})]);
    assert_eq!(widgets[0]["crd-labels"], json!({}));
}

#[test]
fn a_predicate_that_the_first_rust_sdk_built_still_filters() {
    let bench = Bench::new();
    bench.host.write("gate.wasm", Component::frozen("unmanaged-namespace-0.1.0"));
    bench.load(GATED);
    let annotations = json!({
        "configmanagement.gke.io/managed": "enabled",
        "configsync.gke.io/resource-id": "_namespace_managed",
    });
    bench.api.apply(json!({"kind": "Widget", "metadata": {"name": "managed", "annotations": annotations}}));
    bench.reconciled(&bench.widget("unmanaged", "value: 1"));
    assert_eq!(bench.reconciles("managed").len(), 0);
}
