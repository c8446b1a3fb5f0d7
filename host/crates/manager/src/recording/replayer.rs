//! The host API that answers from a recording, for as long as the guest asks what was recorded.
//!
//! Reads, writes, Events, secrets, HTTP and `enqueue` must come in their order. Between two of
//! those, the incidental calls get their recorded answers while these last, so that one more log
//! line or look at the clock is no departure.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use pintle_core::{
    ApiError, Key, KindRef, Object,
    description::Description,
    reason,
    request::{Notice, ReadOptions, Target, Write},
};
use pintle_runtime::api::{
    self, HostApi, KindView, Level, MetricUpdate,
    http::{HttpRequest, HttpResponse},
};
use pintle_wasm::{Code, Guest, GuestUsage, Sandbox, Settings};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    answers::{Answer, Blob},
    file::{MAX_CALLS, ParseError, RecordedCall, Recording},
    questions::{self, Question},
};
use crate::Offline;

/// How far a clock moves when it is read more often than was recorded.
const TICK: Duration = Duration::from_millis(1);

pub struct Replayed {
    pub departure: Option<Divergence>,
    /// What the guest logged, as `{level, message, fields}`.
    pub log: Vec<Value>,
    /// If it trapped.
    pub backtrace: Option<String>,
}

/// Each side is a call, as `{call, question}`, or an end, as `{outcome}`.
pub struct Divergence {
    /// How many of the recording's calls come before it.
    pub after: usize,
    pub recorded: Value,
    pub replayed: Value,
}

pub async fn replay(recording: Arc<Recording>, sandbox: &Sandbox, code: Arc<Code>) -> Result<Replayed, ParseError> {
    let settings = Settings {
        controller_name: recording.controller.as_str().into(),
        namespace: recording.namespace.clone(),
        installation: recording.installation.clone(),
        config: recording.config.get().into(),
        memory_limit: recording.memory_bytes,
        timeout: Duration::from_millis(recording.timeout_ms),
        usage: GuestUsage::default(),
    };
    let damaged = |part: &str| ParseError::Damaged(format!("its {part} cannot be read"));
    let start: Timestamp = recording.recorded_at.parse().map_err(|_| damaged("recordedAt"))?;
    let progress = Progress {
        seed: Some(recording.seed.bytes().ok_or_else(|| damaged("seed"))?),
        clocks: [(questions::WALL_CLOCK, start.as_duration().unsigned_abs())].into(),
        filler: fastrand::Rng::with_seed(0),
        next: 0,
        next_incidental: HashMap::new(),
        log: Vec::new(),
        end: None,
    };
    let replayer = Arc::new(Replayer { recording, progress: Mutex::new(progress), ended: CancellationToken::new() });

    let guest = Guest::new(sandbox, code, settings);
    // On an instance of its own, as in the host. A guest that fails at this fails its reconcile too.
    let described = guest.fresh().describe(Arc::new(Offline::default())).await.unwrap_or_default();
    let description = Description::parse(&described, &replayer.recording.controller).unwrap_or_default();
    let description = Arc::new(description.confined_to(&replayer.recording.namespace));
    let reconcile = guest.reconcile(replayer.clone(), &description, &replayer.recording.key);
    let result = replayer.ended.run_until_cancelled(reconcile).await;
    let mut progress = replayer.progress.lock();
    let (departure, backtrace) = match (progress.end.take(), result) {
        (Some(End::Departed(departure)), _) => (Some(departure), None),
        (Some(End::Damaged(place)), _) => return Err(damaged(&format!("answer to call {}", place + 1))),
        (Some(End::TimedOut), _) | (None, None) => (None, None),
        (None, Some(result)) => {
            let (after, recorded) = replayer.expected(progress.next);
            let replayed = json!({"outcome": questions::outcome(&result)});
            let departure = (recorded != replayed).then_some(Divergence { after, recorded, replayed });
            (departure, result.err().and_then(|fault| fault.backtrace))
        }
    };
    Ok(Replayed { departure, log: std::mem::take(&mut progress.log), backtrace })
}

struct Replayer {
    recording: Arc<Recording>,
    progress: Mutex<Progress>,
    ended: CancellationToken,
}

struct Progress {
    /// Until the host has drawn it.
    seed: Option<Bytes>,
    /// Their last readings.
    clocks: HashMap<&'static str, Duration>,
    /// For random bytes beyond the recorded ones.
    filler: fastrand::Rng,
    /// The place after the last call that had to come in order, and after the last of each other kind.
    next: usize,
    next_incidental: HashMap<&'static str, usize>,
    log: Vec<Value>,
    end: Option<End>,
}

/// Why a replay stopped before its guest did.
enum End {
    Departed(Divergence),
    Damaged(usize),
    /// It got as far as the recorded reconcile had when its time ran out.
    TimedOut,
}

impl Replayer {
    /// What must come next from this place on, and where that is.
    fn expected(&self, from: usize) -> (usize, Value) {
        let Recording { calls, outcome, .. } = &*self.recording;
        match calls.iter().enumerate().skip(from).find(|(_, call)| !questions::is_incidental(&call.call)) {
            Some((place, call)) => (place, step(&call.call, call.question.get())),
            None => (calls.len(), json!({"outcome": outcome})),
        }
    }

    fn answer<T: Answer>(&self, question: Question) -> Result<T, ApiError> {
        let mut progress = self.progress.lock();
        let (place, recorded) = self.expected(progress.next);
        let replayed = step(question.call, &question.details.to_string());
        let timed_out = self.recording.outcome["result"] == "timeout";
        let end = match self.recording.calls.get(place) {
            None if timed_out => End::TimedOut,
            Some(call) if recorded == replayed => {
                progress.next = place + 1;
                match load(call, &question) {
                    _ if call.unanswered && timed_out => End::TimedOut,
                    Some(answer) => return answer,
                    None => End::Damaged(place),
                }
            }
            _ => End::Departed(Divergence { after: place, recorded, replayed }),
        };
        Err(self.stop(&mut progress, end))
    }

    fn incidental<T: Answer>(&self, question: &Question) -> Option<Result<T, ApiError>> {
        let mut progress = self.progress.lock();
        let from = progress.next.max(progress.next_incidental.get(question.call).copied().unwrap_or(0));
        let asked = step(question.call, &question.details.to_string());
        let calls = self.recording.calls.iter().enumerate().skip(from);
        let (place, call) = calls
            .take_while(|(_, call)| questions::is_incidental(&call.call))
            .find(|(_, call)| call.call == question.call && step(&call.call, call.question.get()) == asked)?;
        progress.next_incidental.insert(question.call, place + 1);
        Some(load(call, question).unwrap_or_else(|| Err(self.stop(&mut progress, End::Damaged(place)))))
    }

    fn clock(&self, call: &'static str) -> Duration {
        let recorded = self.incidental(&Question::clock(call)).and_then(Result::ok);
        let mut progress = self.progress.lock();
        let reading = progress.clocks.entry(call).or_default();
        *reading = recorded.unwrap_or(*reading + TICK);
        *reading
    }

    /// The guest runs on until it next yields, and gets this error meanwhile.
    fn stop(&self, progress: &mut Progress, end: End) -> ApiError {
        progress.end.get_or_insert(end);
        self.ended.cancel();
        ApiError::new(reason::UNREACHABLE, "the replay has ended")
    }
}

fn load<T: Answer>(call: &RecordedCall, question: &Question) -> Option<Result<T, ApiError>> {
    match &call.error {
        Some(error) => Some(Err(error.into())),
        None if call.unanswered => Some(Err(ApiError::new(reason::UNREACHABLE, "no answer was recorded"))),
        None => T::load(call.answer(), &question.details).map(Ok),
    }
}

/// A call in the form in which it is compared. Both sides go through text, which may round a number.
fn step(call: &str, question: &str) -> Value {
    let mut question = serde_json::from_str(question).unwrap_or_else(|_| Value::from(question));
    // A stand-in can make text of a body that was none.
    if call == questions::HTTP
        && let Some(body) = Blob::deserialize(&question["body"]).ok().and_then(|body| body.bytes())
    {
        question["body"] = json!(Blob::readable(&body));
    }
    json!({"call": call, "question": question})
}

#[async_trait]
impl HostApi for Replayer {
    fn log(&self, level: Level, message: &str, fields: &[(String, String)]) {
        let mut progress = self.progress.lock();
        if progress.end.is_none() && progress.log.len() < MAX_CALLS {
            progress.log.push(Question::log(level, message, fields).details);
        }
    }

    fn wall_clock(&self) -> Duration {
        self.clock(questions::WALL_CLOCK)
    }

    fn monotonic_clock(&self) -> Duration {
        self.clock(questions::MONOTONIC_CLOCK)
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        let seed = self.progress.lock().seed.take();
        match seed.or_else(|| self.incidental(&Question::random(bytes.len()))?.ok()) {
            Some(recorded) if recorded.len() == bytes.len() => bytes.copy_from_slice(&recorded),
            _ => self.progress.lock().filler.fill(bytes),
        }
    }

    async fn cached_get(&self, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
        self.answer(Question::get("cache.get", &target, &options))
    }

    async fn cached_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        self.answer(Question::list("cache.list-objects", &kind, namespace, &options))
    }

    fn kinds(&self, cluster: &str, group: Option<&str>) -> Result<Vec<KindView>, ApiError> {
        self.answer(Question::kinds(cluster, group))
    }

    fn stale_groups(&self, cluster: &str) -> Result<Vec<String>, ApiError> {
        self.answer(Question::stale_groups(cluster))
    }

    async fn confirm(&self) -> Result<bool, ApiError> {
        self.answer(Question::confirm())
    }

    fn departure(&self, owner: &Key) -> Result<api::Departure, ApiError> {
        self.answer(Question::departure(owner))
    }

    fn is_running(&self, controller: &str) -> Result<bool, ApiError> {
        self.answer(Question::is_running(controller))
    }

    async fn live_get(&self, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
        self.answer(Question::get("api.get", &target, &options))
    }

    async fn live_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        self.answer(Question::list("api.list-objects", &kind, namespace, &options))
    }

    async fn write(&self, write: Write) -> Result<Option<Arc<Object>>, ApiError> {
        self.answer(Question::write(&write))
    }

    async fn record_event(&self, notice: Notice) -> Result<(), ApiError> {
        self.answer(Question::event(&notice))
    }

    async fn secret(&self, name: &str) -> Result<Bytes, ApiError> {
        self.answer(Question::secret(name))
    }

    async fn http(&self, request: HttpRequest) -> Result<HttpResponse, ApiError> {
        self.answer(Question::http(&request))
    }

    fn enqueue(&self, key: Key, delay: Duration) -> Result<(), ApiError> {
        self.answer(Question::enqueue(&key, delay))
    }

    fn measure(&self, name: &str, labels: Vec<(String, String)>, sample: MetricUpdate) -> Result<(), ApiError> {
        self.incidental(&Question::measure(name, &labels, sample)).unwrap_or(Ok(()))
    }
}
