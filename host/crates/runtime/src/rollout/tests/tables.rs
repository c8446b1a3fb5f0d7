//! Each row is an input, the effects that it must have, and the phase and problem that it must leave.

use std::time::Instant;

use AttemptUpdate::{Blocked, FetchFailed, Fetched, PrepareFailed, Prepared, Synced};
use CanaryPhase::{Promoted, RolledBack, Running, Waiting};
use Input::{Leading, LeaseNote, Removed, Stored, Timer};

use super::*;

struct Table {
    rollout: Rollout,
    now: Instant,
}

impl Table {
    #[track_caller]
    fn start(desired: DesiredState, record: Option<LastGoodRecord>, expected: &str) -> Self {
        let now = Instant::now();
        let (rollout, effects) = Rollout::start("demo", desired, record, FETCH_BACKOFF, now);
        assert_eq!(describe(&effects), expected);
        Self { rollout, now }
    }

    /// Component `a` runs, from attempt 1, and this host leads.
    fn running(desired: DesiredState) -> Self {
        let spec = desired.revision.spec.clone().unwrap();
        let first = version("a", desired.revision.generation, &spec);
        let mut table = Self::start(desired, None, "restrict, resolve");
        table.check([(Leading(true), "", "Resolving: Loading"), (resolved(&first), "fetch 1 a", "Loading: Loading")]);
        table.load(1);
        if spec.canary.is_some() {
            table.check([(attempt(1, Synced), "start canary 1", "Canary: Loading")]);
            table.rollout.step(canary(1, Promoted), table.now);
        } else {
            table.check([(attempt(1, Synced), "store a from 1", "Storing: Loading")]);
        }
        table.check([(Stored, "flip 1", "Running")]);
        table
    }

    /// Takes an attempt from its fetch to the wait for its informers.
    #[track_caller]
    fn load(&mut self, id: u64) {
        assert_eq!(describe(&self.rollout.step(attempt(id, Fetched), self.now)), format!("prepare {id}"));
        assert_eq!(describe(&self.rollout.step(attempt(id, Prepared), self.now)), format!("await sync {id}"));
    }

    #[track_caller]
    fn check<const N: usize>(&mut self, rows: [(Input, &str, &str); N]) {
        for (row, (input, effects, state)) in rows.into_iter().enumerate() {
            let found = describe(&self.rollout.step(input, self.now));
            let phase: String =
                format!("{:?}", self.rollout.phase()).chars().take_while(char::is_ascii_alphabetic).collect();
            let problem = self.rollout.status().problem.map(|problem| format!(": {}", problem.reason));
            let found_state = phase + &problem.unwrap_or_default();
            assert_eq!((found.as_str(), found_state.as_str()), (effects, state), "row {row} left {:#?}", self.rollout);
        }
    }

    /// Moves the clock to the next deadline, which must be this far off.
    #[track_caller]
    fn wait(&mut self, seconds: f64) {
        self.now += Duration::from_secs_f64(seconds);
        assert_eq!(self.rollout.next_deadline(), Some(self.now));
    }
}

fn describe(effects: &[Effect]) -> String {
    let letter = |version: &ResolvedVersion| {
        ["a", "b", "c"].into_iter().find(|it| Digest::of(it.as_bytes()) == version.digests.digest).unwrap()
    };
    let describe_one = |effect: &Effect| match effect {
        Effect::Restrict(spec) if spec.suspend => "suspend".into(),
        Effect::Restrict(_) => "restrict".into(),
        Effect::Resolve { .. } => "resolve".into(),
        Effect::StopResolving => "stop resolving".into(),
        Effect::Fetch { attempt, version, .. } => format!("fetch {} {}", attempt.0, letter(version)),
        Effect::Prepare(id) => format!("prepare {}", id.0),
        Effect::AwaitSync(id) => format!("await sync {}", id.0),
        Effect::StartCanary(id, _) => format!("start canary {}", id.0),
        Effect::StopCanary(id) => format!("stop canary {}", id.0),
        Effect::Abandon(id) => format!("abandon {}", id.0),
        Effect::Store { new: None, .. } => "delete record".into(),
        Effect::Store { new: Some(record), components, .. } => {
            let from = components.map(|id| format!(" from {}", id.0)).unwrap_or_default();
            let verdict = record.canary.as_ref().map(|it| format!(" with {:?}", it.status.phase)).unwrap_or_default();
            format!("store {}{from}{verdict}", letter(&record.version))
        }
        Effect::Flip(id) => format!("flip {}", id.0),
        Effect::SetLeaseNote(Some(_)) => "set note".into(),
        Effect::SetLeaseNote(None) => "remove note".into(),
        Effect::Log(LogEntry::Stalled(problem)) => format!("log {}", problem.reason),
        Effect::Log(LogEntry::FallbackStalled(problem)) => format!("log fallback {}", problem.reason),
        Effect::Log(LogEntry::FellBack) => "log fell back".into(),
        Effect::Log(LogEntry::Canary(event)) => format!("log {}", event.reason),
    };
    effects.iter().map(describe_one).collect::<Vec<String>>().join(", ")
}

fn plain() -> Arc<Spec> {
    spec(json!({}))
}

fn with_canary() -> Arc<Spec> {
    spec(json!({"canary": {}}))
}

fn desired(state: DesiredState) -> Input {
    Input::Desired(state.into())
}

fn resolved(version: &ResolvedVersion) -> Input {
    Input::Resolved(Ok(version.clone()))
}

fn attempt(id: u64, update: AttemptUpdate) -> Input {
    Input::Attempt(AttemptId(id), update)
}

fn canary(id: u64, phase: CanaryPhase) -> Input {
    attempt(id, AttemptUpdate::Canary(canary_status(phase)))
}

fn note(version: &ResolvedVersion, phase: CanaryPhase) -> Input {
    LeaseNote(Some(serde_json::to_string(&verdict(version, phase)).unwrap()))
}

/// What an earlier run stored when component `a` ran from a file with this spec.
fn record(spec: &Arc<Spec>, canary: Option<CanaryRecord>) -> Option<LastGoodRecord> {
    let (origin, version) = (file(spec).revision.origin, version("a", 0, spec));
    Some(LastGoodRecord { name: "demo".into(), origin, version, restriction: spec.clone(), canary })
}

#[test]
fn a_new_spec_is_restricted_and_stored_before_it_is_loaded_and_stored_before_it_is_flipped() {
    let (mut table, suspended) = (Table::running(file(&plain())), spec(json!({"suspend": true})));
    table.check([
        (desired(file(&suspended)), "suspend, stop resolving, store a", "StoringRestriction: Loading"),
        (Stored, "resolve", "Resolving: Loading"),
        (resolved(&version("b", 0, &suspended)), "fetch 2 b", "Loading: Loading"),
        (attempt(2, Fetched), "prepare 2", "Loading: Loading"),
        (attempt(2, Prepared), "await sync 2", "Loading: Loading"),
        (attempt(2, Blocked(problem(reason::SYNCING))), "", "Loading: Syncing"),
        (attempt(2, Synced), "store b from 2", "Storing: Syncing"),
        (Stored, "flip 2", "Running"),
    ]);
}

#[test]
fn a_new_generation_of_the_same_spec_and_bytes_swaps_nothing() {
    let mut table = Table::running(object(1, &plain()));
    table.check([
        (desired(object(2, &plain())), "restrict, stop resolving, resolve", "Resolving: Loading"),
        (resolved(&version("a", 2, &plain())), "store a", "Adopting: Loading"),
        (Stored, "", "Running"),
    ]);
    assert_eq!(table.rollout.status().running.unwrap().generation, 2);
}

#[test]
fn a_newer_component_abandons_one_that_is_blocked_whose_late_answers_are_ignored() {
    let mut table = Table::running(file(&plain()));
    table.check([(resolved(&version("b", 0, &plain())), "fetch 2 b", "Loading: Loading")]);
    table.load(2);
    table.check([
        (attempt(2, Blocked(problem(reason::HOST_FORBIDDEN))), "log HostForbidden", "Loading: HostForbidden"),
        (attempt(2, Blocked(problem(reason::HOST_FORBIDDEN))), "", "Loading: HostForbidden"),
        (resolved(&version("c", 0, &plain())), "abandon 2, fetch 3 c", "Loading: Loading"),
        (attempt(2, Synced), "", "Loading: Loading"),
        (attempt(2, Fetched), "", "Loading: Loading"),
    ]);
}

#[test]
fn a_failed_fetch_or_compile_is_retried_with_back_off_and_a_bad_config_is_not() {
    let mut table = Table::start(file(&plain()), None, "restrict, resolve");
    let fetch_failed = || attempt(1, FetchFailed(problem(reason::FETCH_FAILED)));
    table.check([
        (resolved(&version("a", 0, &plain())), "fetch 1 a", "Loading: Loading"),
        (fetch_failed(), "log FetchFailed", "Loading: FetchFailed"),
        (Timer, "", "Loading: FetchFailed"),
    ]);
    for seconds in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0] {
        table.wait(seconds);
        table.check([(Timer, "fetch 1 a", "Loading: FetchFailed"), (fetch_failed(), "", "Loading: FetchFailed")]);
    }
    table.wait(30.0);
    table.check([(Timer, "fetch 1 a", "Loading: FetchFailed")]);
    for seconds in [2.0, 4.0] {
        table.check([
            (attempt(1, Fetched), "prepare 1", "Loading: Loading"),
            (attempt(1, PrepareFailed(problem(reason::COMPILE_FAILED))), "log CompileFailed", "Loading: CompileFailed"),
        ]);
        table.wait(seconds);
        table.check([(Timer, "fetch 1 a", "Loading: CompileFailed")]);
    }
    table.check([
        (attempt(1, Fetched), "prepare 1", "Loading: Loading"),
        (attempt(1, PrepareFailed(problem("InvalidConfig"))), "log InvalidConfig", "Loading: InvalidConfig"),
    ]);
    assert_eq!(table.rollout.next_deadline(), None);
}

#[test]
fn a_version_that_is_being_stored_is_flipped_in_whatever_overtakes_it() {
    let unreadable = Input::Resolved(Err(problem(reason::FETCH_FAILED)));
    for (overtaking, after_the_write) in [
        ((unreadable, "log FetchFailed", "Resolving: FetchFailed"), ("flip 2", "Resolving: FetchFailed")),
        // The version that runs now is about to be replaced, so it has to be loaded again.
        ((resolved(&version("a", 0, &plain())), "fetch 3 a", "Loading: Loading"), ("flip 2", "Loading: Loading")),
        (
            (desired(invalid_file()), "stop resolving", "StoringRestriction: Loading"),
            ("flip 2, log InvalidManifest", "Invalid: InvalidManifest"),
        ),
        (
            (desired(file(&spec(json!({"suspend": true})))), "suspend, stop resolving", "StoringRestriction: Loading"),
            ("flip 2, store b", "StoringRestriction: Loading"),
        ),
        ((Removed, "stop resolving", "Removing: Loading"), ("flip 2, delete record", "Removing: Loading")),
    ] {
        let (mut table, new) = (Table::running(file(&plain())), version("b", 0, &plain()));
        table.check([(resolved(&new), "fetch 2 b", "Loading: Loading")]);
        table.load(2);
        table.check([
            (attempt(2, Synced), "store b from 2", "Storing: Loading"),
            overtaking,
            (Stored, after_the_write.0, after_the_write.1),
        ]);
        assert_eq!(table.rollout.status().running, Some(new));
    }
}

#[test]
fn a_restriction_is_stored_even_if_its_file_breaks_before_its_turn_to_be_written() {
    let mut table = Table::running(file(&plain()));
    let state = "StoringRestriction: Loading";
    table.check([
        (desired(file(&spec(json!({"workers": 9})))), "restrict, stop resolving, store a", state),
        (desired(file(&spec(json!({"suspend": true})))), "suspend", state),
        (desired(invalid_file()), "", state),
    ]);
    let effects = table.rollout.step(Stored, table.now);
    assert!(matches!(&effects[..], [Effect::Store { new: Some(new), .. }] if new.restriction.suspend), "{effects:?}");
}

#[test]
fn a_restart_with_an_invalid_file_falls_back_under_the_stored_restriction() {
    let mut stored = record(&plain(), None);
    stored.as_mut().unwrap().restriction = spec(json!({"suspend": true}));
    let mut table = Table::start(invalid_file(), stored, "suspend, log InvalidManifest, fetch 1 a");
    table.load(1);
    table.check([
        (attempt(1, Synced), "store a from 1", "Invalid: InvalidManifest"),
        (Stored, "flip 1, log fell back", "Invalid: InvalidManifest"),
    ]);
}

#[test]
fn the_fallback_loads_only_while_the_wanted_version_is_stuck() {
    let mut table = Table::start(file(&plain()), record(&plain(), None), "restrict, restrict, resolve");
    let failure = || FetchFailed(problem(reason::FETCH_FAILED));
    table.check([
        (resolved(&version("b", 0, &plain())), "fetch 1 b", "Loading: Loading"),
        (attempt(1, failure()), "log FetchFailed, fetch 2 a", "Loading: FetchFailed"),
        (attempt(2, failure()), "log fallback FetchFailed", "Loading: FetchFailed"),
    ]);
    table.wait(0.5);
    table.check([
        (Timer, "fetch 1 b, fetch 2 a", "Loading: FetchFailed"),
        (attempt(1, Fetched), "prepare 1, abandon 2", "Loading: Loading"),
    ]);
}

#[test]
fn a_stuck_standby_catches_up_with_the_version_that_the_leader_ran() {
    let (mut table, broken) = (Table::running(object(1, &plain())), spec(json!({"config": "broken"})));
    let with_last_good = DesiredState { last_good: Some(version("b", 2, &plain())), ..object(3, &broken) };
    table.check([
        (desired(object(3, &broken)), "restrict, stop resolving, store a", "StoringRestriction: Loading"),
        (Stored, "resolve", "Resolving: Loading"),
        (Input::Resolved(Err(problem(reason::FETCH_FAILED))), "log FetchFailed", "Resolving: FetchFailed"),
        (desired(with_last_good), "fetch 2 b", "Resolving: FetchFailed"),
    ]);
}

/// `a` runs from a file, and `b` is in its canary as attempt 2.
fn in_canary() -> (Table, ResolvedVersion) {
    let (mut table, new) = (Table::running(file(&with_canary())), version("b", 0, &with_canary()));
    table.check([(resolved(&new), "fetch 2 b, store a", "Loading: Loading"), (Stored, "", "Loading: Loading")]);
    table.load(2);
    table.check([(attempt(2, Synced), "start canary 2", "Canary: Loading")]);
    (table, new)
}

#[test]
fn each_step_of_a_canary_is_reported_once_and_a_promotion_is_stored_and_shared() {
    let (mut table, _) = in_canary();
    let widened = AttemptUpdate::Canary(CanaryStatus { percent: 20, ..canary_status(Running) });
    table.check([
        (canary(2, Waiting), "", "Canary: Canary"),
        (canary(2, Running), "log CanaryStarted", "Canary: Canary"),
        (canary(2, Running), "", "Canary: Canary"),
        (attempt(2, widened), "log CanaryWidened", "Canary: Canary"),
        (canary(2, Promoted), "log CanaryPromoted, store b from 2 with Promoted, set note", "Storing: Canary"),
        (Stored, "flip 2", "Running"),
    ]);
}

#[test]
fn a_rollback_is_stored_before_it_is_the_problem_and_outlasts_a_suspension_but_not_new_bytes() {
    let (mut table, _) = in_canary();
    let suspended = spec(json!({"canary": {}, "suspend": true}));
    table.check([
        (canary(2, RolledBack), "abandon 2, store a with RolledBack, set note", "RollingBack: Loading"),
        (Stored, "log RolledBack", "RolledBack: RolledBack"),
        (desired(file(&suspended)), "suspend, stop resolving, store a with RolledBack", "StoringRestriction: Loading"),
        (Stored, "resolve", "Resolving: Loading"),
        (resolved(&version("b", 0, &suspended)), "log RolledBack", "RolledBack: RolledBack"),
        (note(&version("b", 0, &suspended), RolledBack), "", "RolledBack: RolledBack"),
        (resolved(&version("c", 0, &suspended)), "fetch 3 c, store a, remove note", "Loading: Loading"),
    ]);
}

#[test]
fn after_a_restart_a_rolled_back_version_is_not_even_fetched() {
    let bad = version("b", 0, &with_canary());
    let stored = record(&with_canary(), Some(verdict(&bad, RolledBack)));
    let mut table = Table::start(file(&with_canary()), stored, "restrict, restrict, resolve");
    table.check([(resolved(&bad), "log RolledBack, fetch 1 a", "RolledBack: RolledBack")]);
}

#[test]
fn a_standby_follows_the_verdict_on_the_lease_and_writes_no_note() {
    for (phase, effects, state) in [
        (Promoted, "stop canary 2, store b from 2 with Promoted", "Storing: Loading"),
        (RolledBack, "abandon 2, store a with RolledBack", "RollingBack: Loading"),
    ] {
        let (mut table, new) = in_canary();
        table.check([
            (Leading(false), "", "Canary: Loading"),
            (note(&version("c", 0, &with_canary()), phase), "", "Canary: Loading"),
            (note(&new, Running), "", "Canary: Loading"),
            (LeaseNote(Some("not JSON".into())), "", "Canary: Loading"),
            (note(&new, phase), effects, state),
        ]);
    }
}

#[test]
fn an_objects_verdict_comes_from_its_status_and_never_goes_on_the_lease() {
    let (mut table, new) = (Table::running(object(1, &with_canary())), version("b", 1, &with_canary()));
    let with_verdict = DesiredState { canary: Some(verdict(&new, RolledBack)), ..object(1, &with_canary()) };
    table.check([
        (desired(with_verdict), "", "Running"),
        (resolved(&new), "store a with RolledBack", "RollingBack: Loading"),
        (Stored, "log RolledBack", "RolledBack: RolledBack"),
    ]);
}

#[test]
fn a_note_that_the_server_refused_is_set_again_only_after_a_renewal() {
    let mut table = Table::running(file(&with_canary()));
    table.check([
        (note(&version("a", 0, &with_canary()), Promoted), "", "Running"),
        (LeaseNote(None), "", "Running"),
        (Leading(true), "set note", "Running"),
    ]);
}

#[test]
fn a_change_of_pace_skips_the_canary() {
    let (mut table, faster) = (Table::running(file(&plain())), spec(json!({"canary": {}, "workers": 9})));
    table.check([
        (desired(file(&faster)), "restrict, stop resolving, store a", "StoringRestriction: Loading"),
        (Stored, "resolve", "Resolving: Loading"),
        (resolved(&version("a", 0, &faster)), "fetch 2 a", "Loading: Loading"),
    ]);
    table.load(2);
    table.check([(attempt(2, Synced), "store a from 2, set note", "Storing: Loading")]);
}

/// After a restart: `b` is loaded as attempt 1, and its baseline `a` is being fetched as attempt 2.
fn awaiting_baseline() -> Table {
    let mut table = Table::start(file(&with_canary()), record(&with_canary(), None), "restrict, restrict, resolve");
    table.check([(resolved(&version("b", 0, &with_canary())), "fetch 1 b, fetch 2 a", "Loading: Loading")]);
    table.load(1);
    table.check([(attempt(1, Synced), "", "AwaitingBaseline: Loading")]);
    table.load(2);
    table
}

#[test]
fn after_a_restart_the_canary_starts_once_its_baseline_runs() {
    awaiting_baseline().check([
        (attempt(2, Synced), "store a from 2", "AwaitingBaseline: Loading"),
        (Stored, "flip 2, log fell back, start canary 1", "Canary: Loading"),
    ]);
}

#[test]
fn a_stuck_baseline_is_given_up_after_the_retry_cap_but_not_during_an_outage() {
    let (mut table, state) = (awaiting_baseline(), "AwaitingBaseline: Loading");
    table.check([(attempt(2, Blocked(problem(pintle_core::reason::UNREACHABLE))), "log fallback Unreachable", state)]);
    assert_eq!(table.rollout.next_deadline(), None);
    table.check([(attempt(2, Blocked(problem(reason::HOST_FORBIDDEN))), "log fallback HostForbidden", state)]);
    table.wait(30.0);
    table.check([(Timer, "start canary 1", "Canary: Loading")]);
}

#[test]
fn removal_abandons_the_canary_and_deletes_the_note_and_the_record() {
    let (mut table, new) = in_canary();
    table.check([
        (LeaseNote(Some("stale".into())), "remove note", "Canary: Loading"),
        (Leading(false), "", "Canary: Loading"),
        (Removed, "stop resolving, abandon 2, delete record", "Removing: Loading"),
        (resolved(&new), "", "Removing: Loading"),
        (Stored, "", "Removed: Loading"),
    ]);
    assert!(table.rollout.is_finished());

    Table::running(file(&with_canary())).check([
        (note(&version("a", 0, &with_canary()), Promoted), "", "Running"),
        (Removed, "stop resolving, remove note, delete record", "Removing"),
    ]);
}
