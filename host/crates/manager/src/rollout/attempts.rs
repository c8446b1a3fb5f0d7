//! Holds what each attempt of a rollout has loaded, and runs its present piece of work.

use std::{
    collections::BTreeMap,
    future::{poll_fn, ready},
    sync::Arc,
    task::Poll,
};

use futures::{
    FutureExt, Stream, StreamExt,
    channel::mpsc,
    stream::{self, BoxStream},
};
use pintle_core::{
    Digest,
    manifest::CanarySpec,
    status::{AcceptedSignature, Problem},
};
use pintle_runtime::rollout::{AttemptId, AttemptUpdate, Input, Origin, ResolvedVersion};

use crate::{
    controller::{Candidate, Controller},
    source::{Contents, Fetched, Fetcher, Places},
};

/// The rollout asks for each step only after the one before it has succeeded, so a missing piece is a bug.
pub struct Attempts {
    controller: Arc<Controller>,
    places: Arc<Places>,
    by_id: BTreeMap<AttemptId, Resources>,
}

#[derive(Default)]
struct Resources {
    /// Dropping it cancels the work.
    work: Option<BoxStream<'static, Output>>,
    /// Kept until the store has saved its components.
    fetched: Option<Fetched>,
    /// Shared only with `work`.
    candidate: Option<Arc<Candidate>>,
}

enum Output {
    Fetched(Result<Fetched, Problem>),
    Prepared(Result<Candidate, Problem>),
    Update(AttemptUpdate),
}

impl Attempts {
    pub fn new(controller: Arc<Controller>, places: Arc<Places>) -> Self {
        Self { controller, places, by_id: BTreeMap::new() }
    }

    pub fn fetch(
        &mut self,
        id: AttemptId,
        origin: Origin,
        version: ResolvedVersion,
        stored: Vec<Digest>,
        leads: Vec<AcceptedSignature>,
    ) {
        let fetcher = Fetcher::new(self.places.clone(), self.controller.id(), origin, &version.spec);
        let fetch = async move { Output::Fetched(fetcher.release(&version, &stored, &leads).await) };
        self.by_id.entry(id).or_default().begin(fetch.into_stream());
    }

    pub fn prepare(&mut self, id: AttemptId) {
        let (controller, resources) = (self.controller.clone(), self.get(id));
        let release = resources.fetched.as_ref().expect("it has been fetched").release.clone();
        resources.begin(async move { Output::Prepared(controller.prepare(release).await) }.into_stream());
    }

    pub fn await_sync(&mut self, id: AttemptId, follows_converter: bool) {
        let resources = self.get(id);
        resources.begin(stream::unfold(Some(resources.candidate()), move |candidate| async move {
            let candidate = candidate?;
            // Returns at once the first time, since `blocker` has not been asked yet.
            candidate.changed().await;
            Some(match candidate.blocker(follows_converter) {
                Some(blocker) => (Output::Update(AttemptUpdate::Blocked(blocker)), Some(candidate)),
                None => (Output::Update(AttemptUpdate::Synced), None),
            })
        }));
    }

    pub fn start_canary(&mut self, id: AttemptId, settings: CanarySpec) {
        let resources = self.get(id);
        let (candidate, (sender, steps)) = (resources.candidate(), mpsc::unbounded());
        let canary = async move {
            let report = |status| drop(sender.unbounded_send(Output::Update(AttemptUpdate::Canary(status))));
            // The verdict goes through the channel too, so that it cannot overtake an earlier step.
            report(candidate.try_out(settings, &report).await);
        };
        resources.begin(stream::select(steps, canary.into_stream().filter_map(|()| ready(None))));
    }

    pub fn stop_work(&mut self, id: AttemptId) {
        self.get(id).work = None;
    }

    pub fn abandon(&mut self, id: AttemptId) {
        self.by_id.remove(&id);
    }

    pub fn take_contents(&mut self, id: AttemptId) -> Contents {
        self.get(id).fetched.take().expect("it has been fetched").contents
    }

    pub fn flip(&mut self, id: AttemptId) {
        self.stop_work(id);
        let candidate = self.by_id.remove(&id).and_then(|resources| Arc::into_inner(resources.candidate?));
        self.controller.flip(candidate.expect("it has been prepared, and its work has stopped"));
    }

    /// Waits for any attempt's next update. Cancel safe.
    pub async fn next(&mut self) -> Input {
        poll_fn(|context| {
            for (id, resources) in &mut self.by_id {
                match resources.work.as_mut().map(|work| work.poll_next_unpin(context)) {
                    Some(Poll::Ready(Some(output))) => return Poll::Ready(Input::Attempt(*id, resources.keep(output))),
                    Some(Poll::Ready(None)) => resources.work = None,
                    Some(Poll::Pending) | None => {}
                }
            }
            Poll::Pending
        })
        .await
    }

    fn get(&mut self, id: AttemptId) -> &mut Resources {
        self.by_id.get_mut(&id).expect("the attempt has begun, and has not been abandoned")
    }
}

impl Resources {
    fn begin(&mut self, work: impl Stream<Item = Output> + Send + 'static) {
        self.work = Some(work.boxed());
    }

    fn candidate(&self) -> Arc<Candidate> {
        self.candidate.clone().expect("it has been prepared")
    }

    /// Keeps what the work produced, and returns what the rollout needs to know of it.
    fn keep(&mut self, output: Output) -> AttemptUpdate {
        match output {
            Output::Fetched(Ok(fetched)) => {
                self.fetched = Some(fetched);
                AttemptUpdate::Fetched
            }
            Output::Fetched(Err(problem)) => AttemptUpdate::FetchFailed(problem),
            Output::Prepared(Ok(candidate)) => {
                self.candidate = Some(Arc::new(candidate));
                AttemptUpdate::Prepared
            }
            Output::Prepared(Err(problem)) => {
                self.fetched = None;
                AttemptUpdate::PrepareFailed(problem)
            }
            Output::Update(update) => update,
        }
    }
}
