//! Chains of predicates. The first "no" ends one.

use std::sync::Arc;

use pintle_core::{Event, KindPattern, builtin::Builtin};
use pintle_wasm::Guest;
use smol_str::SmolStr;

use super::Verdicts;

pub(super) struct Predicate {
    pub name: SmolStr,
    /// Events of other kinds pass. None: it judges all that reach it.
    pub kinds: Option<Vec<KindPattern>>,
    pub test: Test,
    pub verdicts: Verdicts,
}

pub(super) enum Test {
    Builtin(Builtin),
    Guest { guest: Arc<Guest>, callback: SmolStr },
}

impl Predicate {
    pub fn applies_to(&self, event: &Event) -> bool {
        let resource = event.object().resource();
        self.kinds.as_ref().is_none_or(|kinds| kinds.iter().any(|pattern| pattern.matches(resource)))
    }
}

pub(super) struct Chain(Vec<Predicate>);

impl Chain {
    /// The built-ins go first, being cheaper.
    pub fn new(mut predicates: Vec<Predicate>) -> Self {
        predicates.sort_by_key(|predicate| matches!(predicate.test, Test::Guest { .. }));
        Self(predicates)
    }

    pub fn predicates(&self) -> &[Predicate] {
        &self.0
    }

    pub fn verdicts(&self) -> impl Iterator<Item = (SmolStr, Verdicts)> {
        self.0.iter().map(|predicate| (predicate.name.clone(), predicate.verdicts.clone()))
    }

    pub fn guests(&self) -> impl Iterator<Item = &Arc<Guest>> {
        self.0.iter().filter_map(|predicate| match &predicate.test {
            Test::Guest { guest, .. } => Some(guest),
            Test::Builtin(_) => None,
        })
    }
}
