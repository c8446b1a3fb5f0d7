//! Chains of predicates. The first "no" ends one.

use pintle_core::{Event, KindPattern, builtin::Builtin};
use smol_str::SmolStr;

pub struct Predicate<G> {
    pub name: SmolStr,
    /// Events of other kinds pass. None: it is asked about all that reach it.
    pub kinds: Option<Vec<KindPattern>>,
    pub test: Test<G>,
}

pub enum Test<G> {
    Builtin(Builtin),
    Guest { guest: G, callback: SmolStr },
}

impl<G> Predicate<G> {
    pub fn applies_to(&self, event: &Event) -> bool {
        let resource = event.object().resource();
        self.kinds.as_ref().is_none_or(|kinds| kinds.iter().any(|pattern| pattern.matches(resource)))
    }
}

pub struct Chain<G>(Vec<Predicate<G>>);

impl<G> Chain<G> {
    /// The built-ins go first, being cheaper.
    pub fn new(mut predicates: Vec<Predicate<G>>) -> Self {
        predicates.sort_by_key(|predicate| matches!(predicate.test, Test::Guest { .. }));
        Self(predicates)
    }

    pub fn predicates(&self) -> &[Predicate<G>] {
        &self.0
    }

    pub fn guests(&self) -> impl Iterator<Item = &G> {
        self.0.iter().filter_map(|predicate| match &predicate.test {
            Test::Guest { guest, .. } => Some(guest),
            Test::Builtin(_) => None,
        })
    }
}
