//! From the function under `#[predicate]` or `#[controller]`, and a config, to a loaded plugin.

use std::any::Any;

use serde::de::DeserializeOwned;

use crate::backend::backend;
use crate::controller::{Controller, Running, Verdict};
use crate::model::{Error, Event, Result, ResultExt};

/// What the macros implement.
pub trait Component {
    fn config_schema() -> Option<String>;

    fn custom_resources() -> Vec<serde_json::Value>;

    fn load() -> Result<Loaded>;
}

/// A plugin with its config parsed.
pub struct Loaded(pub(crate) Plugin);

type Accept = dyn Fn(&Event) -> Result<bool>;

pub(crate) enum Plugin {
    Predicate(Box<Accept>),
    Controller(Box<Running>),
}

pub fn predicate<Signature>(function: impl PredicateFn<Signature>) -> Result<Loaded> {
    function.load()
}

pub fn controller<Signature>(function: impl ControllerFn<Signature>) -> Result<Loaded> {
    function.load()
}

/// The functions that [`#[predicate]`](macro@crate::predicate) takes.
#[diagnostic::on_unimplemented(
    message = "a predicate is `fn(&Event) -> bool` or `fn(&Event, &Config) -> bool`",
    note = "`Config` must implement `serde::Deserialize`, and `bool` may be `Result<bool>`"
)]
pub trait PredicateFn<Signature> {
    #[doc(hidden)]
    fn load(self) -> Result<Loaded>;
}

impl<F: Fn(&Event) -> V + 'static, V: Verdict> PredicateFn<(V,)> for F {
    fn load(self) -> Result<Loaded> {
        refuse_config()?;
        Ok(Loaded(Plugin::Predicate(Box::new(move |event| self(event).into_result()))))
    }
}

impl<F, C, V> PredicateFn<(C, V)> for F
where
    F: Fn(&Event, &'static C) -> V + 'static,
    C: DeserializeOwned + 'static,
    V: Verdict,
{
    fn load(self) -> Result<Loaded> {
        let config = config()?;
        Ok(Loaded(Plugin::Predicate(Box::new(move |event| self(event, config).into_result()))))
    }
}

/// The functions that [`#[controller]`](macro@crate::controller) takes.
#[diagnostic::on_unimplemented(
    message = "a controller is `fn() -> Controller` or `fn(&Config) -> Controller`",
    note = "`Config` must implement `serde::Deserialize`, and `Controller` may be `Result<Controller>`"
)]
pub trait ControllerFn<Signature> {
    #[doc(hidden)]
    fn load(self) -> Result<Loaded>;
}

impl<F: FnOnce() -> R, R: Declared> ControllerFn<(R,)> for F {
    fn load(self) -> Result<Loaded> {
        refuse_config()?;
        start(self().into_result()?, &())
    }
}

impl<F, C, R> ControllerFn<(C, R)> for F
where
    F: FnOnce(&'static C) -> R,
    C: DeserializeOwned + 'static,
    R: Declared,
{
    fn load(self) -> Result<Loaded> {
        let config = config()?;
        start(self(config).into_result()?, config)
    }
}

/// `Controller` or `Result<Controller>`.
pub trait Declared {
    fn into_result(self) -> Result<Controller>;
}

impl Declared for Controller {
    fn into_result(self) -> Result<Controller> {
        Ok(self)
    }
}

impl Declared for Result<Controller> {
    fn into_result(self) -> Result<Controller> {
        self
    }
}

fn start(controller: Controller, config: &'static dyn Any) -> Result<Loaded> {
    Running::new(controller, config).map(|running| Loaded(Plugin::Controller(Box::new(running))))
}

/// An instance sees one config all its life, so the config is never freed.
fn config<C: DeserializeOwned>() -> Result<&'static C> {
    let json = backend().config();
    let parsed = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&json));
    Ok(Box::leak(Box::new(parsed.terminal("InvalidConfig")?)))
}

fn refuse_config() -> Result<()> {
    if backend().config().split_whitespace().collect::<String>() == "{}" {
        return Ok(());
    }
    Err(Error::new("InvalidConfig", "this plugin takes no config"))
}
