//! The contract's exports, for any type that the macros made a [`Component`].
//!
//! There are three worlds, so that a predicate can export the first alone, and only a plugin with `crds` the last.

use std::cell::OnceCell;

use self::defining::exports::pintle::plugin::definitions;
use self::filtering::exports::pintle::plugin::{configurable, predicate};
use self::reconciling::exports::pintle::plugin::{admission, controller, conversion, mapper};
use crate::backend::wasm::bindings::pintle::plugin::{objects, runtime::callback};
use crate::backend::wasm::millis;
use crate::controller::hooks::{Answer, Request};
use crate::controller::{Action, Running};
use crate::model::{Error, Event, Object, Result};
use crate::plugin::{Component, Loaded, Plugin};
use crate::runtime::{self, Level};

pub mod filtering {
    wit_bindgen::generate!({
        inline: "
            package pintle:sdk-filtering;
            world filtering {
                export pintle:plugin/predicate@0.1.0;
                export pintle:plugin/configurable@0.1.0;
            }
        ",
        path: "wit",
        world: "pintle:sdk-filtering/filtering",
        with: { "pintle:plugin/objects@0.1.0": crate::backend::wasm::bindings::pintle::plugin::objects },
        pub_export_macro: true,
        export_macro_name: "export_filtering",
    });
}

pub mod reconciling {
    wit_bindgen::generate!({
        inline: "
            package pintle:sdk-reconciling;
            world reconciling {
                export pintle:plugin/controller@0.1.0;
                export pintle:plugin/mapper@0.1.0;
                export pintle:plugin/admission@0.1.0;
                export pintle:plugin/conversion@0.1.0;
            }
        ",
        path: "wit",
        world: "pintle:sdk-reconciling/reconciling",
        with: { "pintle:plugin/objects@0.1.0": crate::backend::wasm::bindings::pintle::plugin::objects },
        pub_export_macro: true,
        export_macro_name: "export_reconciling",
    });
}

pub mod defining {
    wit_bindgen::generate!({
        inline: "
            package pintle:sdk-defining;
            world defining {
                export pintle:plugin/definitions@0.1.0;
            }
        ",
        path: "wit",
        world: "pintle:sdk-defining/defining",
        with: { "pintle:plugin/objects@0.1.0": crate::backend::wasm::bindings::pintle::plugin::objects },
        pub_export_macro: true,
        export_macro_name: "export_defining",
    });
}

/// The plugin of this instance, loaded by the first call to any export.
fn instance(load: fn() -> Result<Loaded>) -> Result<&'static Plugin> {
    thread_local! {
        static INSTANCE: OnceCell<&'static Result<Loaded>> = const { OnceCell::new() };
    }
    let loaded = INSTANCE.with(|instance| {
        *instance.get_or_init(|| {
            // A trap carries no message, and wasm32-unknown-unknown has no stderr.
            std::panic::set_hook(Box::new(|panic| runtime::log(Level::Error, &panic.to_string(), &[])));
            Box::leak(Box::new(load()))
        })
    });
    loaded.as_ref().map(|loaded| &loaded.0).map_err(Clone::clone)
}

fn running(load: fn() -> Result<Loaded>) -> Result<&'static Running> {
    match instance(load)? {
        Plugin::Controller(running) => Ok(running),
        Plugin::Predicate(_) => {
            unreachable!("only #[controller] exports a reconciler and a mapper")
        }
    }
}

impl<C: Component> configurable::Guest for C {
    fn config_schema() -> Option<String> {
        C::config_schema()
    }

    fn check_config() -> Result<(), String> {
        instance(C::load).map(drop).map_err(message)
    }
}

impl<C: Component> predicate::Guest for C {
    fn accept(event: objects::Event) -> Result<bool, String> {
        let verdict = match instance(C::load).map_err(message)? {
            Plugin::Predicate(accept) => accept(&event.into()),
            Plugin::Controller(running) => running.accept(&callback(), &event.into()),
        };
        verdict.map_err(message)
    }
}

impl<C: Component> mapper::Guest for C {
    fn map(event: objects::Event) -> Result<Vec<objects::Key>, String> {
        let keys = running(C::load).and_then(|running| running.map(&callback(), &event.into()));
        Ok(keys.map_err(message)?.into_iter().map(Into::into).collect())
    }
}

impl<C: Component> controller::Guest for C {
    fn describe() -> Result<String, String> {
        running(C::load).map(|running| running.description.clone()).map_err(message)
    }

    fn reconcile(key: objects::Key) -> controller::Outcome {
        outcome(running(C::load).and_then(|running| running.reconcile(&key.into())))
    }
}

impl<C: Component> admission::Guest for C {
    fn validate(request: admission::Request) -> Result<admission::Verdict, String> {
        <C as admission::Guest>::mutate(request).map(|mutation| mutation.verdict)
    }

    fn mutate(
        admission::Request { object, old_object, details }: admission::Request,
    ) -> Result<admission::Mutation, String> {
        let request = Request { object: object.map(Object::new), old: old_object.map(Object::new), details };
        let answer = running(C::load).and_then(|running| running.hook(&callback())?.admit(request, running.config));
        let Answer { refusal, warnings, change } = answer.map_err(message)?;
        let (before, after) = change.map(|[before, after]| (before, after)).unzip();
        Ok(admission::Mutation { verdict: admission::Verdict { refusal, warnings }, before, after })
    }
}

impl<C: Component> conversion::Guest for C {
    fn convert(object: objects::Object) -> Result<String, String> {
        running(C::load).and_then(|running| running.hook(&callback())?.apply(&Object::new(object))).map_err(message)
    }
}

impl<C: Component> definitions::Guest for C {
    fn custom_resources() -> String {
        serde_json::Value::from(C::custom_resources()).to_string()
    }
}

fn outcome(result: Result<Action>) -> controller::Outcome {
    let error = match result {
        Ok(Action::Done) => return controller::Outcome::Done,
        Ok(Action::RequeueAfter(delay)) => return controller::Outcome::RequeueAfter(millis(delay)),
        Err(error) => *error.0,
    };
    let failure = controller::Failure { reason: error.reason, message: error.message };
    if error.terminal {
        return controller::Outcome::Terminal(failure);
    }
    let (max_retries, min_delay_ms) = (error.max_retries, error.min_delay.map(millis));
    controller::Outcome::Error(controller::Retry { failure, max_retries, min_delay_ms })
}

fn message(error: Error) -> String {
    error.0.message
}

impl From<objects::Event> for Event {
    fn from(event: objects::Event) -> Self {
        match event {
            objects::Event::Create(objects::CreateEvent { object, initial_list }) => {
                Self::Create { object: Object::new(object), initial_list }
            }
            objects::Event::Update(objects::UpdateEvent { old, new }) => {
                Self::Update { old: Object::new(old), new: Object::new(new) }
            }
            objects::Event::Delete(objects::DeleteEvent { object, final_state_unknown }) => {
                Self::Delete { object: Object::new(object), final_state_unknown }
            }
            objects::Event::Generic(object) => Self::Generic { object: Object::new(object) },
        }
    }
}
