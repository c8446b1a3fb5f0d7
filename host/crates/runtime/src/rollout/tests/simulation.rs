//! Runs a rollout against a model of the host, with edits, failures, elections and crashes in a random order.
//!
//! The model checks each effect as it carries it out. A failure names its seed.

use std::{collections::BTreeMap, time::Instant};

use fastrand::Rng;

use super::*;

const SEEDS: u64 = 300;
const STEPS: usize = 200;

const GOOD: [&str; 2] = ["a", "b"];
/// `prepare` refuses it.
const BROKEN: &str = "broken";
/// It loads, and fails its canary.
const TRAPS: &str = "traps";

fn has_bytes(version: &ResolvedVersion, bytes: &str) -> bool {
    version.digests.digest == Digest::of(bytes.as_bytes())
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Fetch,
    Prepare,
    Sync,
    Canary,
}

struct Loaded {
    version: ResolvedVersion,
    work: Option<Work>,
    is_synced: bool,
    is_stored: bool,
}

/// What a crash loses.
#[derive(Default)]
struct Process {
    restriction: Option<Arc<Spec>>,
    running: Option<ResolvedVersion>,
    attempts: BTreeMap<AttemptId, Loaded>,
    resolving: Option<ManifestRevision>,
    last_answer: Option<Result<ResolvedVersion, Problem>>,
    write: Option<(Option<LastGoodRecord>, Option<AttemptId>)>,
    /// The version that this host rolled back, for as long as no other is resolved.
    rolled_back: Option<Digest>,
    is_note_changed: bool,
}

struct Simulation {
    rng: Rng,
    now: Instant,
    rollout: Rollout,
    process: Process,
    desired: DesiredState,
    bytes: &'static str,
    disk: Option<LastGoodRecord>,
    note: Option<String>,
    is_leader: bool,
    has_faults: bool,
    /// How often each situation came up, so that the test cannot pass by never reaching it.
    seen: BTreeMap<&'static str, u32>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let first = spec(json!({}));
        let (desired, now) = (if seed.is_multiple_of(2) { file(&first) } else { object(1, &first) }, Instant::now());
        let (rollout, effects) = Rollout::start("demo", desired.clone(), None, FETCH_BACKOFF, now);
        let mut simulation = Self {
            rng: Rng::with_seed(seed),
            now,
            rollout,
            process: Process::default(),
            desired,
            bytes: GOOD[0],
            disk: None,
            note: None,
            is_leader: false,
            has_faults: true,
            seen: BTreeMap::new(),
        };
        simulation.carry_out(effects);
        simulation
    }

    fn count(&mut self, situation: &'static str) {
        *self.seen.entry(situation).or_default() += 1;
    }

    fn step(&mut self, input: Input) {
        let effects = self.rollout.step(input, self.now);
        self.carry_out(effects);
    }

    fn carry_out(&mut self, effects: Vec<Effect>) {
        effects.into_iter().for_each(|effect| self.apply(effect));
        let (process, status) = (&self.process, self.rollout.status());
        assert!(self.rollout.next_deadline().is_none_or(|at| at > self.now), "a past deadline would spin the driver");
        assert!(process.attempts.values().all(|it| !it.is_stored), "the flip follows the write at once");
        assert!(process.attempts.len() <= 3, "only the wanted version, the fallback and the one being stored are held");
        assert_eq!(status.running.map(|it| it.id()), process.running.as_ref().map(ResolvedVersion::id));
        if let Some(newest) = &self.desired.revision.restriction {
            assert_eq!(process.restriction.as_ref(), Some(newest), "a restriction applies at once");
        }
        if let (Some(running), Some(stored)) = (&process.running, &self.disk) {
            assert!(stored.version.runs_like(running), "the store holds the version that runs");
        }
    }

    fn apply(&mut self, effect: Effect) {
        let process = &mut self.process;
        let mut begin = |id, work| {
            let loaded = process.attempts.get_mut(&id).expect("the attempt is held");
            assert_eq!(loaded.work.replace(work), None, "an attempt does one thing at a time");
        };
        match effect {
            Effect::Restrict(spec) => process.restriction = Some(spec),
            Effect::Resolve { revision, .. } => {
                assert_eq!(revision, self.desired.revision);
                assert_eq!(process.resolving.replace(revision), None);
            }
            Effect::StopResolving => (process.resolving, process.last_answer) = (None, None),
            Effect::Fetch { attempt, version, .. } => {
                let stored = self.disk.as_ref().map(|record| &record.restriction);
                let newest = self.desired.revision.restriction.as_ref();
                let applied = process.restriction.as_ref();
                assert!(newest.is_none() || newest == applied, "the newest restriction is applied before a fetch");
                assert!(stored.is_none() || stored == applied, "the newest restriction is stored before a fetch");
                let loaded = Loaded { version, work: Some(Work::Fetch), is_synced: false, is_stored: false };
                assert!(process.attempts.insert(attempt, loaded).is_none_or(|earlier| earlier.work.is_none()));
            }
            Effect::Prepare(id) => begin(id, Work::Prepare),
            Effect::AwaitSync(id) => begin(id, Work::Sync),
            Effect::StartCanary(id, _) => {
                begin(id, Work::Canary);
                assert!(process.write.is_none(), "a pending flip would change the canary's baseline");
                assert_ne!(process.rolled_back, Some(process.attempts[&id].version.id()), "a rollback is not retried");
            }
            Effect::StopCanary(id) => process.attempts.get_mut(&id).unwrap().work = None,
            Effect::Abandon(id) => {
                assert_ne!(process.write.as_ref().and_then(|write| write.1), Some(id), "its write has begun");
                assert!(process.attempts.remove(&id).is_some());
            }
            Effect::Store { old, new, components } => {
                assert_eq!(old.as_deref(), self.disk.as_ref());
                if let Some(id) = components {
                    let loaded = &process.attempts[&id];
                    assert!(loaded.is_synced && loaded.work.is_none());
                    assert_eq!(loaded.version, new.as_ref().unwrap().version);
                    assert_ne!(process.rolled_back, Some(loaded.version.id()), "a rolled-back version never runs");
                } else if let Some(new) = &new {
                    assert!(new.version.runs_like(&old.unwrap().version), "its components are not stored");
                }
                assert!(process.write.replace((new.map(|new| *new), components)).is_none(), "one write at a time");
            }
            Effect::Flip(id) => {
                let loaded = process.attempts.remove(&id).unwrap();
                assert!(loaded.is_stored, "a version is stored before it is flipped in");
                process.running = Some(loaded.version);
                self.count("flip");
            }
            Effect::SetLeaseNote(note) => {
                assert!(self.is_leader && self.desired.revision.origin.file().is_some());
                (self.note, process.is_note_changed) = (note, true);
                self.count("note");
            }
            Effect::Log(LogEntry::FellBack) => self.count("fallback"),
            Effect::Log(_) => {}
        }
    }

    /// Something that a user, another host or a crash does.
    fn disturb(&mut self) {
        if self.process.write.as_ref().is_some_and(|write| write.1.is_some()) {
            self.count("overtaken write");
        }
        match self.rng.u8(..10) {
            0..3 => self.bytes = self.rng.choice([GOOD[0], GOOD[1], BROKEN, TRAPS]).unwrap(),
            3..6 => self.edit_manifest(),
            6 => {
                // The leader writes the object's status.
                if let (None, Some(running)) = (self.desired.revision.origin.file(), self.rollout.status().running) {
                    (self.desired.last_good, self.desired.canary) = (Some(running), self.rollout.status().canary);
                    self.step(Input::Desired(self.desired.clone().into()));
                }
            }
            7..9 => self.set_leader(!self.is_leader),
            _ => self.restart(),
        }
    }

    fn edit_manifest(&mut self) {
        let canary = (self.rng.u8(..3) > 0).then(|| json!({}));
        let new = spec(json!({"canary": canary, "suspend": self.rng.bool(), "config": self.rng.u8(..2)}));
        let is_valid = self.rng.u8(..5) > 0;
        let revision = &mut self.desired.revision;
        let is_object = revision.origin.file().is_none();
        revision.generation += i64::from(is_object);
        revision.restriction = (is_valid || is_object).then(|| new.clone());
        revision.spec = if is_valid { Ok(new) } else { Err(problem(reason::INVALID_MANIFEST)) };
        self.step(Input::Desired(self.desired.clone().into()));
    }

    fn set_leader(&mut self, is_leader: bool) {
        self.step(Input::LeaseNote(self.note.clone()));
        self.is_leader = is_leader;
        self.step(Input::Leading(is_leader));
    }

    fn restart(&mut self) {
        let lost = std::mem::take(&mut self.process);
        // A write is atomic, and may or may not have landed.
        if let Some((new, _)) = lost.write.filter(|_| self.rng.bool()) {
            self.disk = new;
        }
        assert!(lost.running.is_none() || self.disk.is_some(), "the last good version is never lost");
        let verdict = self.disk.as_ref().and_then(|record| record.canary.as_ref());
        self.process.rolled_back = verdict.filter(|it| it.status.phase == CanaryPhase::RolledBack).map(|it| it.id);
        let effects;
        (self.rollout, effects) =
            Rollout::start("demo", self.desired.clone(), self.disk.clone(), FETCH_BACKOFF, self.now);
        self.carry_out(effects);
        self.set_leader(self.is_leader);
    }

    fn resolve(&self) -> Option<ResolvedVersion> {
        let revision = self.process.resolving.as_ref()?;
        Some(version(self.bytes, revision.generation, revision.spec.as_ref().unwrap()))
    }

    /// Completes one piece of outstanding work, picked at random. Returns false if there is none.
    fn make_progress(&mut self) -> bool {
        enum Next {
            Answer(ResolvedVersion),
            Attempt(AttemptId),
            Write,
            Note,
            Timer(Instant),
        }
        let process = &self.process;
        let is_news = |version: &ResolvedVersion| process.last_answer != Some(Ok(version.clone()));
        let mut choices: Vec<_> = self.resolve().filter(is_news).map(Next::Answer).into_iter().collect();
        choices.extend(process.attempts.iter().filter(|(_, it)| it.work.is_some()).map(|(id, _)| Next::Attempt(*id)));
        choices.extend(process.write.is_some().then_some(Next::Write));
        choices.extend(process.is_note_changed.then_some(Next::Note));
        choices.extend(self.rollout.next_deadline().map(Next::Timer));
        let Some(next) = self.rng.choice(choices) else { return false };

        let fails = self.has_faults && self.rng.u8(..6) == 0;
        let input = match next {
            Next::Answer(version) => {
                self.process.rolled_back.take_if(|id| !fails && *id != version.id());
                let answer = if fails { Err(problem(reason::FETCH_FAILED)) } else { Ok(version) };
                Input::Resolved(self.process.last_answer.insert(answer).clone())
            }
            Next::Attempt(id) => Input::Attempt(id, self.finish_work(id, fails)),
            Next::Write => {
                let (new, components) = self.process.write.take().unwrap();
                components.inspect(|id| self.process.attempts.get_mut(id).unwrap().is_stored = true);
                self.disk = new;
                Input::Stored
            }
            Next::Note => {
                self.process.is_note_changed = false;
                Input::LeaseNote(self.note.clone())
            }
            Next::Timer(deadline) => {
                self.now = deadline;
                Input::Timer
            }
        };
        self.step(input);
        true
    }

    fn finish_work(&mut self, id: AttemptId, fails: bool) -> AttemptUpdate {
        let loaded = self.process.attempts.get_mut(&id).unwrap();
        match loaded.work.take().unwrap() {
            Work::Fetch if fails => AttemptUpdate::FetchFailed(problem(reason::FETCH_FAILED)),
            Work::Fetch => AttemptUpdate::Fetched,
            Work::Prepare if fails => AttemptUpdate::PrepareFailed(problem(reason::COMPILE_FAILED)),
            Work::Prepare if has_bytes(&loaded.version, BROKEN) => AttemptUpdate::PrepareFailed(problem("Broken")),
            Work::Prepare => AttemptUpdate::Prepared,
            Work::Sync if fails => {
                loaded.work = Some(Work::Sync);
                AttemptUpdate::Blocked(problem(reason::HOST_FORBIDDEN))
            }
            Work::Sync => {
                loaded.is_synced = true;
                AttemptUpdate::Synced
            }
            Work::Canary if !self.is_leader || self.rng.bool() => {
                loaded.work = Some(Work::Canary);
                let phase = if self.is_leader { CanaryPhase::Running } else { CanaryPhase::Waiting };
                AttemptUpdate::Canary(canary_status(phase))
            }
            Work::Canary => {
                // As in the controller, a version with nothing to be compared with is promoted.
                if !has_bytes(&loaded.version, TRAPS) || self.process.running.is_none() {
                    return AttemptUpdate::Canary(canary_status(CanaryPhase::Promoted));
                }
                self.process.rolled_back = Some(loaded.version.id());
                self.count("rollback");
                AttemptUpdate::Canary(canary_status(CanaryPhase::RolledBack))
            }
        }
    }

    fn settle(&mut self) {
        assert!((0..100).any(|_| !self.make_progress()), "it does not come to rest: {:#?}", self.rollout);
    }

    fn check_converged(&self) {
        let (status, state) = (self.rollout.status(), &self.rollout);
        match status.problem.map(|problem| problem.reason) {
            None => {
                assert_eq!(status.running, self.resolve(), "{state:#?}");
                assert_eq!(self.disk.as_ref().map(|record| &record.version), status.running.as_ref());
            }
            Some(reason::INVALID_MANIFEST) => assert!(self.desired.revision.spec.is_err()),
            Some(reason::ROLLED_BACK) => assert_eq!(self.bytes, TRAPS),
            Some(other) => assert_eq!((other, self.bytes), ("Broken", BROKEN), "{state:#?}"),
        }
        if let Some(record) = &self.disk {
            assert!(self.process.running.is_some(), "a stored version runs in place of a stuck one: {state:#?}");
            assert_eq!(Some(&record.restriction), self.process.restriction.as_ref());
            assert_eq!(record.canary, status.canary);
        }
    }

    fn run(mut self) -> BTreeMap<&'static str, u32> {
        for _ in 0..STEPS {
            if self.rng.u8(..6) == 0 || !self.make_progress() {
                self.disturb();
            }
        }
        self.has_faults = false;
        if self.rng.bool() {
            self.set_leader(true);
            self.settle();
            self.check_converged();
        }
        self.step(Input::Removed);
        self.settle();
        assert!(self.rollout.is_finished() && self.disk.is_none());
        assert!(self.process.attempts.is_empty() && self.process.resolving.is_none());
        self.seen
    }
}

#[test]
fn the_invariants_hold_in_any_order_of_inputs_and_the_rollout_converges_when_they_stop() {
    let mut seen = BTreeMap::<_, u32>::new();
    for seed in 0..SEEDS {
        let counts = std::panic::catch_unwind(|| Simulation::new(seed).run());
        for (situation, count) in counts.unwrap_or_else(|_| panic!("seed {seed} failed")) {
            *seen.entry(situation).or_default() += count;
        }
    }
    for situation in ["flip", "fallback", "rollback", "note", "overtaken write"] {
        assert!(seen.get(situation).is_some_and(|count| *count >= 50), "too few of {situation}: {seen:?}");
    }
}
