//! The host's edits of status and finalizers, over the backend's reads and writes. A recording
//! holds only those, so the test cluster and a replay both use this model.

use serde_json::{Value, json};

use crate::backend::{Edit, Subject};
use crate::client::{Edited, Part, STATUS};
use crate::model::{Error, Object, Result};
use crate::runtime;

const FINALIZERS: Part = Part {
    pointer: "/metadata/finalizers",
    subresource: "",
    empty: || json!([]),
    wrap: |patch| json!({ "metadata": { "finalizers": patch } }),
};

pub fn edit(subject: &Subject, edit: Edit) -> Result<Option<Object>> {
    let edited = match edit {
        Edit::SetStatus(wanted) if !wanted.is_object() => {
            return Err(Error::new("InvalidArgument", "a status must be a JSON object"));
        }
        Edit::SetStatus(wanted) => STATUS.edit(subject, &mut |status| {
            let old = std::mem::replace(status, wanted.clone());
            if status["conditions"].is_null() {
                status["conditions"] = old["conditions"].clone();
            }
        }),
        Edit::SetConditions(conditions) => {
            let now = runtime::now();
            STATUS.edit(subject, &mut |status| conditions.iter().for_each(|it| it.set_in(status, now)))
        }
        Edit::AddFinalizer(name) => edit_finalizers(subject, |held| {
            if held.iter().all(|it| it != name) {
                held.push(name.into());
            }
        }),
        Edit::RemoveFinalizer(name) => edit_finalizers(subject, |held| held.retain(|it| it != name)),
    };
    match (edited?, edit) {
        (Edited::Written(object), _) => Ok(Some(object)),
        (Edited::Gone, Edit::AddFinalizer(_)) => {
            Err(Error::new("NotFound", format!("{} is gone", subject.target.key())))
        }
        _ => Ok(None),
    }
}

fn edit_finalizers(subject: &Subject, edit: impl Fn(&mut Vec<Value>)) -> Result<Edited> {
    FINALIZERS.edit(subject, &mut |finalizers| finalizers.as_array_mut().into_iter().for_each(&edit))
}
