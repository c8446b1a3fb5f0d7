//! What the server has said that one ServiceAccount may do, and when to ask again.
//!
//! The server never sees a read from a cache, so the host asks it beforehand. Whatever is not known to be allowed is not.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use pintle_core::{ApiError, Backoff, Resource, reason};
use smol_str::SmolStr;

/// Each is asked again and again.
const MAX_QUESTIONS: usize = 10_000;
/// The host may hear of a change before the server's authorizer does. So it asks for this long.
const SETTLING: Duration = Duration::from_secs(2);
/// A server that has just started denies everything until it has read its roles.
const STARTING: Duration = Duration::from_secs(10);
/// Between two askings of a question that is in doubt.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum AccessQuestion {
    /// The server lets the host impersonate an account that has been deleted.
    Exists,
    /// Whether it may list and watch. An empty namespace or name means all of them.
    Follow { group: SmolStr, resource: SmolStr, namespace: SmolStr, name: SmolStr },
}

impl AccessQuestion {
    pub fn follow(resource: &Resource, namespace: &str, name: &str) -> Self {
        let (group, resource) = (resource.group.clone(), resource.plural.clone());
        Self::Follow { group, resource, namespace: namespace.into(), name: name.into() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum AccessAnswer {
    Pending,
    Yes,
    No,
    /// The server could not be asked.
    Failed(ApiError),
}

#[derive(Clone, Copy)]
pub struct Periods {
    /// A yes holds for no longer than this.
    pub expiry: Duration,
    pub retry: Backoff,
}

#[derive(Debug, PartialEq)]
pub enum NextCheck {
    /// `is_extra` if only a doubt calls for it.
    Ask {
        question: AccessQuestion,
        is_extra: bool,
    },
    Wait(Option<Instant>),
}

#[derive(Debug, PartialEq)]
pub enum AccessChange {
    Unchanged,
    Changed,
    /// It is allowed now, and a reader may have been refused.
    Regained,
}

pub struct Rights {
    periods: Periods,
    entries: HashMap<AccessQuestion, Entry>,
    /// Questions that have no answer yet come first. One that is being asked is not here.
    schedule: BTreeSet<(Option<Instant>, AccessQuestion)>,
    /// A refusal has been forgotten since the last doubt.
    has_forgotten: bool,
}

struct Entry {
    answer: AccessAnswer,
    /// When the question that got this answer was sent, or else first came up.
    since: Instant,
    due: Option<Instant>,
    doubted_until: Option<Instant>,
    failures: u32,
    last_used: Instant,
}

impl Rights {
    pub fn new(periods: Periods) -> Self {
        Self { periods, entries: HashMap::new(), schedule: BTreeSet::new(), has_forgotten: false }
    }

    /// A new question is pending, and is asked next.
    pub fn answer(&mut self, question: &AccessQuestion, now: Instant) -> AccessAnswer {
        if let Some(entry) = self.entries.get_mut(question) {
            entry.last_used = now;
            return entry.answer_at(now, &self.periods);
        }
        if self.entries.len() == MAX_QUESTIONS {
            let message = format_args!(
                "the ServiceAccount needs over {MAX_QUESTIONS} separate access checks; grant it broader permissions"
            );
            return AccessAnswer::Failed(ApiError::new(reason::LIMIT_EXCEEDED, message));
        }
        let entry = Entry {
            answer: AccessAnswer::Pending,
            since: now,
            due: None,
            doubted_until: None,
            failures: 0,
            last_used: now,
        };
        self.entries.insert(question.clone(), entry);
        self.schedule.insert((None, question.clone()));
        AccessAnswer::Pending
    }

    /// It raises no question.
    pub fn is_denied(&self, question: &AccessQuestion) -> bool {
        self.entries.get(question).is_some_and(|entry| entry.answer == AccessAnswer::No)
    }

    /// Whether every question has had an answer.
    pub fn is_settled(&self) -> bool {
        self.entries.values().all(|entry| entry.answer != AccessAnswer::Pending)
    }

    /// A reader waits no longer for the first answer.
    pub fn give_up_on(&mut self, question: &AccessQuestion) {
        if let Some(entry) = self.entries.get_mut(question).filter(|entry| entry.answer == AccessAnswer::Pending) {
            entry.answer = AccessAnswer::Failed(ApiError::new(reason::NOT_SYNCED, "the server has not answered yet"));
        }
    }

    /// Whether some answer lets the account see this object. It raises no question.
    pub fn covers(&self, resource: &Resource, namespace: &str, name: &str, now: Instant) -> bool {
        let is_yes = |question| {
            self.entries.get(&question).is_some_and(|it| it.answer_at(now, &self.periods) == AccessAnswer::Yes)
        };
        let mut scopes = [("", ""), (namespace, ""), ("", name), (namespace, name)].into_iter();
        is_yes(AccessQuestion::Exists)
            && scopes.any(|(namespace, name)| is_yes(AccessQuestion::follow(resource, namespace, name)))
    }

    /// Has those questions asked again that a change of RBAC may bear on. Only their readers can raise those that have
    /// been forgotten, so if there are any, it counts as a right regained.
    pub fn doubt(&mut self, is_affected: impl Fn(&AccessQuestion) -> bool, now: Instant) -> AccessChange {
        for (question, entry) in self.entries.iter_mut().filter(|(question, _)| is_affected(question)) {
            entry.doubted_until = entry.doubted_until.max(Some(now + SETTLING));
            let soon = Some(now.max(entry.since + PAUSE));
            if soon < entry.due && self.schedule.remove(&(entry.due, question.clone())) {
                entry.due = soon;
                self.schedule.insert((soon, question.clone()));
            }
        }
        if std::mem::take(&mut self.has_forgotten) { AccessChange::Regained } else { AccessChange::Unchanged }
    }

    /// Each question that it gives must be [`Self::record`]ed. A refusal that nobody has met for long is forgotten. A
    /// yes is kept, since a subscription may rest on it.
    pub fn next(&mut self, now: Instant) -> NextCheck {
        while self.schedule.first().is_some_and(|(due, _)| *due <= Some(now)) {
            let (_, question) = self.schedule.pop_first().expect("it has a first");
            let entry = &self.entries[&question];
            if entry.answer == AccessAnswer::No
                && question != AccessQuestion::Exists
                && now >= entry.last_used + self.periods.expiry
            {
                self.entries.remove(&question);
                self.has_forgotten = true;
                continue;
            }
            let is_extra = entry.answer != AccessAnswer::Pending && entry.doubted_until > Some(entry.since);
            return NextCheck::Ask { question, is_extra };
        }
        NextCheck::Wait(self.schedule.first().and_then(|(due, _)| *due))
    }

    /// `asked` is when the question was sent, and `refresh` how soon to ask again if nothing casts doubt on the answer.
    pub fn record(
        &mut self,
        question: AccessQuestion,
        result: Result<bool, ApiError>,
        asked: Instant,
        refresh: Duration,
        now: Instant,
    ) -> AccessChange {
        let (periods, entry) = (self.periods, self.entries.get_mut(&question).expect("it was given by `next`"));
        let (before, was_overdue) = (entry.answer.clone(), entry.answer_at(now, &periods) != entry.answer);
        let delay = match &result {
            Ok(_) => refresh,
            Err(_) => periods.retry.delay(entry.failures),
        };
        entry.failures = if result.is_ok() { 0 } else { entry.failures.saturating_add(1) };
        match result {
            // A short outage parks no controller.
            Err(error)
                if error.is_transient() && matches!(before, AccessAnswer::Yes | AccessAnswer::No) && !was_overdue => {}
            result => {
                let answer =
                    result.map_or_else(
                        AccessAnswer::Failed,
                        |is_yes| if is_yes { AccessAnswer::Yes } else { AccessAnswer::No },
                    );
                (entry.answer, entry.since) = (answer, asked);
            }
        }
        if before == AccessAnswer::Yes && entry.answer != AccessAnswer::Yes {
            entry.doubted_until = Some(now + STARTING);
        }
        entry.due = Some(now + if entry.doubted_until > Some(asked) { PAUSE.min(delay) } else { delay });
        self.schedule.insert((entry.due, question));
        match &entry.answer {
            AccessAnswer::Yes if was_overdue || !matches!(before, AccessAnswer::Pending | AccessAnswer::Yes) => {
                AccessChange::Regained
            }
            answer if *answer != before => AccessChange::Changed,
            _ => AccessChange::Unchanged,
        }
    }
}

impl Entry {
    fn answer_at(&self, now: Instant, Periods { expiry, .. }: &Periods) -> AccessAnswer {
        if self.answer == AccessAnswer::Yes && now >= self.since + *expiry {
            return AccessAnswer::Failed(ApiError::new(reason::UNREACHABLE, format_args!("no answer for {expiry:?}")));
        }
        self.answer.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const EXPIRY: Duration = Duration::from_secs(300);

    struct Bench {
        rights: Rights,
        now: Instant,
    }

    fn pods() -> Resource {
        Resource { group: "".into(), version: "v1".into(), kind: "Pod".into(), plural: "pods".into(), namespaced: true }
    }

    fn pods_in(namespace: &str) -> AccessQuestion {
        AccessQuestion::follow(&pods(), namespace, "")
    }

    impl Bench {
        /// The account exists, and may follow the Pods of `a`.
        fn new() -> Self {
            let retry = Backoff { base: SECOND, cap: 30 * SECOND };
            let rights = Rights::new(Periods { expiry: EXPIRY, retry });
            let mut bench = Self { rights, now: Instant::now() };
            assert_eq!(
                [bench.answer(&AccessQuestion::Exists), bench.answer(&pods_in("a"))],
                [AccessAnswer::Pending, AccessAnswer::Pending]
            );
            assert_eq!(bench.run(SECOND, Ok(true)), [AccessChange::Changed, AccessChange::Changed]);
            bench
        }

        fn answer(&mut self, question: &AccessQuestion) -> AccessAnswer {
            self.rights.answer(question, self.now)
        }

        fn sees(&self, namespace: &str) -> bool {
            self.rights.covers(&pods(), namespace, "web", self.now)
        }

        /// Lets time pass, and gives each question this answer.
        fn run(&mut self, time: Duration, result: Result<bool, ApiError>) -> Vec<AccessChange> {
            let (end, mut changes) = (self.now + time, Vec::new());
            loop {
                match self.rights.next(self.now) {
                    NextCheck::Ask { question, .. } => {
                        changes.push(self.rights.record(question, result.clone(), self.now, EXPIRY / 2, self.now))
                    }
                    NextCheck::Wait(Some(due)) if due <= end => self.now = due,
                    NextCheck::Wait(_) => break self.now = end,
                }
            }
            changes
        }
    }

    #[test]
    fn only_what_the_server_has_allowed_is_seen() {
        let mut bench = Bench::new();
        assert_eq!(bench.answer(&pods_in("b")), AccessAnswer::Pending);
        assert_eq!([bench.sees("a"), bench.sees("b")], [true, false]);
    }

    #[test]
    fn a_revoked_right_ends_at_the_next_refresh_and_at_once_if_it_is_in_doubt() {
        let mut bench = Bench::new();
        assert_eq!(bench.run(EXPIRY / 2 - 2 * SECOND, Ok(false)), []);
        bench.run(SECOND, Ok(false));
        assert!(!bench.sees("a"));

        let mut bench = Bench::new();
        bench.rights.doubt(|question| *question == pods_in("a"), bench.now);
        assert_eq!(bench.run(Duration::ZERO, Ok(true)), [AccessChange::Unchanged], "the authorizer lags");
        assert_eq!(bench.run(SECOND, Ok(false)), [AccessChange::Changed]);
        assert_eq!(bench.run(SECOND, Ok(true)), [AccessChange::Regained]);
    }

    #[test]
    fn a_yes_outlasts_an_outage_only_until_it_expires() {
        let (mut bench, outage) = (Bench::new(), Err(ApiError::new(reason::UNREACHABLE, "down")));
        bench.run(EXPIRY - 2 * SECOND, outage.clone());
        assert!(bench.sees("a"));
        bench.run(SECOND, outage);
        assert!(!bench.sees("a"));
        assert_eq!(bench.run(30 * SECOND, Ok(true)), [AccessChange::Regained, AccessChange::Regained]);
    }

    #[test]
    fn a_host_that_may_no_longer_ask_stops_at_once() {
        let mut bench = Bench::new();
        bench.run(EXPIRY / 2, Err(ApiError { code: 403, ..ApiError::new("Forbidden", "cannot impersonate") }));
        assert!(!bench.sees("a"));
    }

    #[test]
    fn a_first_answer_that_came_too_late_for_its_reader_counts_as_regained() {
        let mut bench = Bench::new();
        bench.answer(&pods_in("b"));
        bench.rights.give_up_on(&pods_in("b"));
        assert_eq!(bench.run(SECOND, Ok(true)), [AccessChange::Regained]);
    }

    #[test]
    fn questions_are_bounded_and_unused_refusals_make_room() {
        let mut bench = Bench::new();
        let answers: Vec<_> = (0..MAX_QUESTIONS).map(|number| bench.answer(&pods_in(&number.to_string()))).collect();
        assert!(matches!(answers.last(), Some(AccessAnswer::Failed(error)) if error.reason == reason::LIMIT_EXCEEDED));
        bench.run(EXPIRY, Ok(false));
        assert_eq!(bench.answer(&pods_in("new")), AccessAnswer::Pending);
        assert_eq!(
            [(); 2].map(|()| bench.rights.doubt(|_| true, bench.now)),
            [AccessChange::Regained, AccessChange::Unchanged]
        );
    }
}
