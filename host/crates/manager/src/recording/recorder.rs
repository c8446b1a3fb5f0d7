//! The host API that passes each question on to another, and notes the answer.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use pintle_core::{
    ApiError, Key, KindRef, Object,
    description::Description,
    request::{Notice, Outcome, ReadOptions, Target, Write},
};
use pintle_runtime::{
    api::{
        CallMemory, Departure, HostApi, KindView, Level, MetricUpdate, OwnerState, Task, TaskResult,
        http::{HttpRequest, HttpResponse},
    },
    fault::Fault,
    keys::Looks,
};
use pintle_wasm::Guest;
use serde_json::value::RawValue;

use super::{
    answers::{self, Answer, Blob, MAX_BYTES, RecordedError, raw},
    file::{FORMAT, MAX_CALLS, RecordedCall, Recording, VERSION},
    questions::{self, Question},
};

#[derive(Debug, thiserror::Error)]
#[error("the reconcile ran, but a recording holds at most {MAX_CALLS} calls and {} MiB", MAX_BYTES >> 20)]
pub struct RecordingTooLarge;

/// Reconciles `key` in `api`. The recording is not redacted yet.
///
/// It takes a fresh instance, as a replay must: a warm one has already drawn its hash seeds.
pub async fn record(
    guest: &Guest,
    api: Arc<dyn HostApi>,
    description: &Arc<Description>,
    key: &Key,
) -> (Result<Outcome, Fault>, Result<Recording, RecordingTooLarge>) {
    let (recorder, recorded_at) = (Arc::new(Recorder { api, notes: Mutex::default() }), Timestamp::now());
    let result = guest.fresh().reconcile(recorder.clone(), description, key).await;
    let (notes, settings) = (std::mem::take(&mut *recorder.notes.lock()), guest.settings());
    let recording = notes.fit().then(|| Recording {
        format: FORMAT.into(),
        version: VERSION,
        host_version: env!("CARGO_PKG_VERSION").into(),
        recorded_at: recorded_at.to_string(),
        controller: settings.controller_name.to_string(),
        namespace: settings.namespace.clone(),
        installation: settings.installation.clone(),
        digest: guest.code().digest(),
        key: key.clone(),
        config: RawValue::from_string(settings.config.clone()).expect("a config is JSON"),
        memory_bytes: settings.memory_limit,
        timeout_ms: answers::millis(settings.timeout),
        redacted: 0,
        seed: Blob::encoded(&notes.seed.unwrap_or_default()),
        calls: notes.calls,
        outcome: questions::outcome(&result),
    });
    (result, recording.ok_or(RecordingTooLarge))
}

struct Recorder {
    api: Arc<dyn HostApi>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    seed: Option<Vec<u8>>,
    calls: Vec<RecordedCall>,
    bytes: usize,
    /// The place of the task in progress.
    task: Option<usize>,
}

impl Notes {
    fn fit(&self) -> bool {
        self.bytes <= MAX_BYTES && self.calls.len() <= MAX_CALLS
    }
}

impl Recorder {
    /// Gives the call's place, unless the notes have grown too large to be of use.
    fn begin(&self, Question { call, details }: Question) -> Option<usize> {
        let mut notes = self.notes.lock();
        let question = notes.fit().then(|| raw(&details))?;
        notes.bytes += question.get().len();
        notes.calls.push(RecordedCall {
            call: call.into(),
            question,
            answer: None,
            error: None,
            steps: None,
            unanswered: true,
        });
        Some(notes.calls.len() - 1)
    }

    fn end<T: Answer>(&self, place: Option<usize>, result: Result<&T, &ApiError>) {
        self.end_with(place, result.map(|answer| || answer.store()));
    }

    fn end_with(&self, place: Option<usize>, result: Result<impl FnOnce() -> Box<RawValue>, &ApiError>) {
        let Notes { calls, bytes, .. } = &mut *self.notes.lock();
        let Some(call) = place.and_then(|place| calls.get_mut(place)) else { return };
        call.error = result.as_ref().err().copied().map(RecordedError::from);
        call.answer = result.ok().map(|store| store()).filter(|answer| answer.get() != "null");
        call.unanswered = false;
        *bytes += call.answer.as_ref().map_or(0, |answer| answer.get().len());
        *bytes += call.error.as_ref().map_or(0, |error| error.message.len());
    }

    fn note<T: Answer>(&self, question: Question, answer: T) -> T {
        self.end(self.begin(question), Ok(&answer));
        answer
    }

    fn note_result<T: Answer>(&self, question: Question, result: Result<T, ApiError>) -> Result<T, ApiError> {
        self.end(self.begin(question), result.as_ref());
        result
    }

    /// Notes the question first, since the call may time out.
    async fn ask<T: Answer>(
        &self,
        question: Question,
        answer: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let place = self.begin(question);
        let result = answer.await;
        self.end(place, result.as_ref());
        result
    }
}

#[async_trait]
impl HostApi for Recorder {
    fn begin_call(&self, memory: Weak<dyn CallMemory>) {
        self.api.begin_call(memory);
    }

    fn log(&self, level: Level, message: &str, fields: &[(String, String)]) {
        self.api.log(level, message, fields);
        self.note(Question::log(level, message, fields), ());
    }

    fn wall_clock(&self) -> Duration {
        self.note(Question::clock(questions::WALL_CLOCK), self.api.wall_clock())
    }

    fn monotonic_clock(&self) -> Duration {
        self.note(Question::clock(questions::MONOTONIC_CLOCK), self.api.monotonic_clock())
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        self.api.fill_random(bytes);
        if self.notes.lock().seed.is_none() {
            self.notes.lock().seed = Some(bytes.into());
        } else {
            self.note(Question::random(bytes.len()), Bytes::copy_from_slice(bytes));
        }
    }

    async fn cached_get(&self, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
        self.ask(Question::get("cache.get", &target, &options), self.api.cached_get(target, options)).await
    }

    async fn cached_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        let question = Question::list("cache.list-objects", &kind, namespace, &options);
        self.ask(question, self.api.cached_list(kind, namespace, options)).await
    }

    /// `changes` is not passed on, so a recorded reconcile goes over everything, as its replay will.
    fn report_looks(&self, looks: Looks) {
        self.api.report_looks(looks);
    }

    fn kinds(&self, cluster: &str, group: Option<&str>) -> Result<Vec<KindView>, ApiError> {
        self.note_result(Question::kinds(cluster, group), self.api.kinds(cluster, group))
    }

    fn stale_groups(&self, cluster: &str) -> Result<Vec<String>, ApiError> {
        self.note_result(Question::stale_groups(cluster), self.api.stale_groups(cluster))
    }

    async fn confirm(&self) -> Result<bool, ApiError> {
        self.ask(Question::confirm(), self.api.confirm()).await
    }

    fn departure(&self, owner: &Key) -> Result<Departure, ApiError> {
        self.note_result(Question::departure(owner), self.api.departure(owner))
    }

    fn note_owner(&self, owner: &Key, state: OwnerState) {
        self.api.note_owner(owner, state);
    }

    fn is_running(&self, controller: &str) -> Result<bool, ApiError> {
        self.note_result(Question::is_running(controller), self.api.is_running(controller))
    }

    fn begin_task(&self, task: Task<'_>) {
        let place = self.begin(Question::task(task));
        self.notes.lock().task = place;
    }

    fn end_task(&self, result: Result<TaskResult<'_>, &ApiError>) {
        let place = {
            let notes = &mut *self.notes.lock();
            let Some(place) = notes.task.take().filter(|_| notes.fit()) else { return };
            notes.calls[place].steps = Some(notes.calls.len() - place - 1);
            place
        };
        self.end_with(Some(place), result.map(|result| move || answers::store_task(result)));
    }

    async fn live_get(&self, target: Target, options: ReadOptions) -> Result<Option<Arc<Object>>, ApiError> {
        self.ask(Question::get("api.get", &target, &options), self.api.live_get(target, options)).await
    }

    async fn live_list(
        &self,
        kind: KindRef,
        namespace: &str,
        options: ReadOptions,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        let question = Question::list("api.list-objects", &kind, namespace, &options);
        self.ask(question, self.api.live_list(kind, namespace, options)).await
    }

    async fn write(&self, write: Write) -> Result<Option<Arc<Object>>, ApiError> {
        self.ask(Question::write(&write), self.api.write(write)).await
    }

    async fn record_event(&self, notice: Notice) -> Result<(), ApiError> {
        self.ask(Question::event(&notice), self.api.record_event(notice)).await
    }

    async fn secret(&self, name: &str) -> Result<Bytes, ApiError> {
        self.ask(Question::secret(name), self.api.secret(name)).await
    }

    async fn http(&self, request: HttpRequest) -> Result<HttpResponse, ApiError> {
        self.ask(Question::http(&request), self.api.http(request)).await
    }

    fn enqueue(&self, key: Key, delay: Duration) -> Result<(), ApiError> {
        self.note_result(Question::enqueue(&key, delay), self.api.enqueue(key, delay))
    }

    fn measure(&self, name: &str, labels: Vec<(String, String)>, sample: MetricUpdate) -> Result<(), ApiError> {
        self.note_result(Question::measure(name, &labels, sample), self.api.measure(name, labels, sample))
    }

    fn time_held(&self) -> Duration {
        self.api.time_held()
    }
}
