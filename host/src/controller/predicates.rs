//! Chains of predicates. The first "no" ends one.

use std::sync::Arc;

use smol_str::SmolStr;

use super::{Verdicts, live::Live};
use crate::{
    model::{Event, KindPattern, builtin::Builtin},
    sandbox::Guest,
};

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
    /// One that fails lets the event through: a needless reconcile is better than a missed one.
    async fn accepts(&self, world: &Arc<Live>, cluster: &SmolStr, event: &Event) -> bool {
        let verdict = match &self.test {
            Test::Builtin(builtin) => Ok(builtin.accepts(event)),
            Test::Guest { guest, callback } => guest.accept(world.clone(), callback, cluster, event).await,
        };
        match &verdict {
            Ok(true) => self.verdicts.accepted.inc(),
            Ok(false) => self.verdicts.rejected.inc(),
            Err(fault) => {
                world.report(format_args!("the predicate {} failed, so the event passes", self.name), event, fault);
                self.verdicts.failed.inc()
            }
        };
        verdict.unwrap_or(true)
    }
}

pub(super) struct Chain(Vec<Predicate>);

impl Chain {
    /// The built-ins go first, being cheaper.
    pub fn new(mut predicates: Vec<Predicate>) -> Self {
        predicates.sort_by_key(|predicate| matches!(predicate.test, Test::Guest { .. }));
        Self(predicates)
    }

    pub async fn accepts(&self, world: &Arc<Live>, cluster: &SmolStr, event: &Event) -> bool {
        let resource = event.object().resource();
        for predicate in &self.0 {
            let applies =
                predicate.kinds.as_ref().is_none_or(|kinds| kinds.iter().any(|pattern| pattern.matches(resource)));
            if applies && !predicate.accepts(world, cluster, event).await {
                return false;
            }
        }
        true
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
