//! What a rollout's driver publishes, and the status writer reads.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use pintle_runtime::rollout::{CanaryEvent, Claim, RolloutStatus};
use tokio::sync::Notify;

use crate::controller::Controller;

/// Nobody takes the Events of a file's controller, or of any on a standby.
const MAX_EVENTS_WAITING: usize = 8;

pub const NO_FALLBACK: &str = "the last good version cannot run either";

pub struct RolloutHandle {
    pub controller: Arc<Controller>,
    /// None until the driver has started.
    status: Mutex<Option<RolloutStatus>>,
    events: Mutex<VecDeque<CanaryEvent>>,
    claim: Mutex<ClaimState>,
    /// Wakes the status writer.
    changed: Arc<Notify>,
}

#[derive(Default, PartialEq)]
enum ClaimState {
    #[default]
    Unclaimed,
    /// The status cannot take a claim: the CRD is an older one, or the host cannot write there.
    Waived,
    Settled,
}

impl RolloutHandle {
    pub fn new(controller: Arc<Controller>, changed: Arc<Notify>) -> Self {
        Self { controller, status: Mutex::default(), events: Mutex::default(), claim: Mutex::default(), changed }
    }

    /// A controller works only while its installation has the claim.
    pub fn set_claim(&self, claim: Claim<'_>) {
        let mut state = self.claim.lock();
        *state = match claim {
            Claim::Unclaimed if *state == ClaimState::Waived => ClaimState::Waived,
            Claim::Unclaimed => ClaimState::Unclaimed,
            Claim::Ours | Claim::Theirs(_) => ClaimState::Settled,
        };
        self.controller.plugin.set_held(claim != Claim::Ours && *state != ClaimState::Waived);
    }

    /// Lets it work for as long as nobody has the claim. Tells whether that is news.
    pub fn waive_claim(&self) -> bool {
        let mut state = self.claim.lock();
        let is_news = *state == ClaimState::Unclaimed;
        if is_news {
            *state = ClaimState::Waived;
            self.controller.plugin.set_held(false);
        }
        is_news
    }

    pub fn status(&self) -> Option<RolloutStatus> {
        self.status.lock().clone()
    }

    /// Shows it in `pintle status`, and has it written to the Controller object, if there is one.
    pub fn publish(&self, status: RolloutStatus) {
        let mut published = self.status.lock();
        if published.as_ref() == Some(&status) {
            return;
        }
        let RolloutStatus { problem, fallback_problem, canary, mut warnings, .. } = published.insert(status).clone();
        warnings.extend(fallback_problem.map(|problem| format!("{NO_FALLBACK}: {problem}")));
        // Still locked, so that the writer cannot pair the new status with the controller's old problem.
        self.controller.set_notes(warnings);
        self.controller.set_canary(canary.map(|canary| canary.status));
        self.controller.set_problem(problem);
        self.wake_writer();
    }

    pub fn wake_writer(&self) {
        self.changed.notify_one();
    }

    pub fn push_event(&self, event: CanaryEvent) {
        let mut events = self.events.lock();
        if events.len() == MAX_EVENTS_WAITING {
            events.pop_front();
        }
        events.push_back(event);
    }

    pub fn take_events(&self) -> VecDeque<CanaryEvent> {
        std::mem::take(&mut self.events.lock())
    }
}
