//! A plugin's webhooks, and a request's way to them.
//!
//! All parsing is inside the closures, so that a plugin with no hooks links none of it.

use std::any::Any;

use serde::Serialize;
use serde_json::{Value, json};

use super::admission::Admission;
use crate::client::Cluster;
use crate::model::{Error, FromObject, Kind, Object, Resource, Result, ResultExt};

/// The contract's `request`.
#[derive(Clone)]
pub(crate) struct Request {
    pub object: Option<Object>,
    pub old: Option<Object>,
    pub details: String,
}

/// The contract's `mutation`.
pub(crate) struct Answer {
    pub refusal: Option<String>,
    pub warnings: Vec<String>,
    pub change: Option<[String; 2]>,
}

type Admit = dyn Fn(Request, &'static dyn Any) -> Result<Answer>;
type Convert = dyn Fn(&Object) -> Result<String>;

enum Function {
    Admit(Box<Admit>),
    Convert(Box<Convert>),
}

pub(crate) struct Hook {
    /// `validate`, `mutate` or `convert`.
    pub role: &'static str,
    pub kind: Kind,
    pub to: Option<String>,
    function: Function,
}

impl Hook {
    pub(super) fn validate<T: FromObject>(
        kind: Kind,
        validate: impl Fn(&Admission, &T) -> Result<()> + 'static,
    ) -> Self {
        Self::admission("validate", kind, move |request, object| validate(request, &parse(object)?).map(|()| None))
    }

    pub(super) fn mutate<T: FromObject + Serialize>(
        kind: Kind,
        mutate: impl Fn(&Admission, &mut T) -> Result<()> + 'static,
    ) -> Self {
        Self::admission("mutate", kind, move |request, object| {
            let mut object = parse(object)?;
            let before = serde_json::to_string(&object)?;
            mutate(request, &mut object)?;
            let after = serde_json::to_string(&object)?;
            Ok((before != after).then_some([before, after]))
        })
    }

    pub(super) fn convert<A: Resource, B: Resource>(convert: impl Fn(A) -> Result<B> + 'static) -> Self {
        let function = move |object: &Object| Ok(serde_json::to_string(&convert(object.parse()?)?)?);
        let (kind, to) = (Kind::of::<A>(), Some(Kind::of::<B>().version));
        Self { role: "convert", kind, to, function: Function::Convert(Box::new(function)) }
    }

    fn admission(
        role: &'static str,
        kind: Kind,
        judge: impl Fn(&Admission, &Object) -> Result<Option<[String; 2]>> + 'static,
    ) -> Self {
        let function = move |Request { object, old, details }, config| {
            let subject =
                object.or(old.clone()).ok_or_else(|| Error::new("InvalidArgument", "the request has no object"))?;
            let (details, cluster) = (serde_json::from_str(&details)?, Cluster::local());
            let request = Admission { details, old, warnings: Default::default(), cluster, config };
            let (refusal, change) = match judge(&request, &subject) {
                Ok(change) => (None, change),
                Err(error) if error.is_terminal() => (Some(json!({"message": error.message()}).to_string()), None),
                Err(error) => return Err(error),
            };
            Ok(Answer { refusal, warnings: request.warnings.into_inner(), change })
        };
        Self { role, kind, to: None, function: Function::Admit(Box::new(function)) }
    }

    pub(super) fn describe(&self, callback: usize) -> Value {
        let mut hook = json!({"type": self.role, "kind": self.kind, "callback": callback.to_string()});
        self.to.iter().for_each(|to| hook["to"] = to.as_str().into());
        hook
    }

    pub fn admit(&self, request: Request, config: &'static dyn Any) -> Result<Answer> {
        let Function::Admit(admit) = &self.function else { return Err(miscalled()) };
        admit(request, config)
    }

    pub fn apply(&self, object: &Object) -> Result<String> {
        let Function::Convert(convert) = &self.function else { return Err(miscalled()) };
        convert(object)
    }
}

/// An object that does not fit the hook's type is refused, whatever the failure policy, or it would pass unjudged.
fn parse<T: FromObject>(object: &Object) -> Result<T> {
    T::from_object(object).terminal("Malformed")
}

pub(super) fn miscalled() -> Error {
    Error::new("InvalidArgument", "the plugin has no such hook")
}
