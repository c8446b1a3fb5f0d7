//! One ServiceAccount: the cluster as it sees it, and the task that keeps its [`Rights`] current.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1;
use parking_lot::Mutex;
use pintle_core::{
    Access, ApiError, Backoff, Object, Projection, Resource, Timers,
    manifest::ServiceAccount,
    reason,
    request::Target,
    status::{self, Problem},
};
use pintle_kube::{Client, Cluster, resource_of};
use pintle_runtime::rights::{AccessAnswer, AccessChange, AccessQuestion, NextCheck, Periods, Rights};
use smol_str::SmolStr;
use tokio::{
    sync::{Notify, watch},
    time::{timeout, timeout_at},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::rbac_watch::{Doubter, RbacWatch};

pub(crate) struct Account {
    /// Requests through it go out as the account.
    pub cluster: Arc<Cluster>,
    shared: Arc<Shared>,
    _stop_on_drop: DropGuard,
}

struct Shared {
    name: ServiceAccount,
    rights: Mutex<Rights>,
    /// How long a reader waits for a first answer.
    patience: Duration,
    /// A question may be due sooner.
    rescheduled: Notify,
    /// Ticks when an answer changes. It holds how often a right has been regained.
    changes: watch::Sender<u64>,
}

/// Why the account cannot do something.
pub(crate) enum Refusal {
    /// The server has yet to answer.
    Pending(String),
    Denied(String),
    /// The server could not be asked.
    Failed(ApiError),
}

impl Account {
    /// `host` is the host's own client.
    pub(super) fn start(
        name: ServiceAccount,
        cluster: Arc<Cluster>,
        host: Client,
        rbac: Arc<RbacWatch>,
        timers: Timers,
    ) -> Arc<Self> {
        let retry = Backoff { base: Duration::from_millis(200), cap: timers.retry_cap };
        let rights = Rights::new(Periods { expiry: timers.rights_expiry, retry }).into();
        let shared = Arc::new(Shared {
            name,
            rights,
            patience: timers.sync_wait,
            rescheduled: Notify::new(),
            changes: watch::Sender::new(0),
        });
        rbac.tell(Arc::<Shared>::downgrade(&shared));
        let reviewer = Reviewer { shared: shared.clone(), account: cluster.client().clone(), host, rbac, timers };
        let stop = CancellationToken::new();
        pintle_supervisor::spawn("reviews an account's rights", stop.clone().run_until_cancelled_owned(reviewer.run()));
        Arc::new(Self { cluster, shared, _stop_on_drop: stop.drop_guard() })
    }

    pub fn changes(&self) -> watch::Receiver<u64> {
        self.shared.changes.subscribe()
    }

    /// How often it has been given a right that a reader may have missed.
    pub fn regains(&self) -> u64 {
        *self.shared.changes.borrow()
    }

    pub fn check_exists(&self) -> Result<(), Refusal> {
        self.check(&AccessQuestion::Exists)
    }

    /// Whether it may list and watch, as far as is known now. An empty namespace or name means all of them.
    pub fn check_follow(&self, resource: &Resource, namespace: &str, name: &str) -> Result<(), Refusal> {
        self.check_exists().and(self.check(&AccessQuestion::follow(resource, namespace, name)))
    }

    /// The same, but it waits a while for a first answer.
    pub async fn require_follow(&self, resource: &Resource, namespace: &str, name: &str) -> Result<(), Refusal> {
        self.require_exists().await?;
        self.require(&AccessQuestion::follow(resource, namespace, name)).await
    }

    pub async fn require_exists(&self) -> Result<(), Refusal> {
        self.require(&AccessQuestion::Exists).await
    }

    /// Whether the account may hear of changes to this object.
    pub fn may_see(&self, object: &Object) -> bool {
        self.shared.rights.lock().covers(object.resource(), object.namespace(), object.name(), Instant::now())
    }

    /// Whether the server has been asked about this very namespace, and said no.
    pub fn is_denied(&self, resource: &Resource, namespace: &str) -> bool {
        self.shared.rights.lock().is_denied(&AccessQuestion::follow(resource, namespace, ""))
    }

    /// Returns once every question so far has had an answer.
    pub async fn settle(&self) {
        drop(self.changes().wait_for(|_| self.shared.rights.lock().is_settled()).await);
    }

    async fn require(&self, question: &AccessQuestion) -> Result<(), Refusal> {
        let checked = self.check(question);
        if !matches!(checked, Err(Refusal::Pending(_))) {
            return checked;
        }
        let is_answered = |_: &u64| !matches!(self.check(question), Err(Refusal::Pending(_)));
        drop(timeout(self.shared.patience, self.changes().wait_for(is_answered)).await);
        self.shared.rights.lock().give_up_on(question);
        self.check(question)
    }

    fn check(&self, question: &AccessQuestion) -> Result<(), Refusal> {
        let (name, answer) = (&self.shared.name, self.shared.rights.lock().answer(question, Instant::now()));
        Err(match answer {
            AccessAnswer::Yes => return Ok(()),
            AccessAnswer::No => Refusal::Denied(format!("the ServiceAccount {name} {}", denial_of(question))),
            AccessAnswer::Pending => {
                self.shared.rescheduled.notify_one();
                Refusal::Pending(format!("the server is being asked what the ServiceAccount {name} may do"))
            }
            AccessAnswer::Failed(error) => {
                let message = format!("cannot tell what the ServiceAccount {name} may do: {}", error.message);
                Refusal::Failed(ApiError { message, ..error })
            }
        })
    }
}

fn denial_of(question: &AccessQuestion) -> String {
    let AccessQuestion::Follow { group, resource, namespace, name } = question else { return "does not exist".into() };
    let part = |prefix: &str, text: &str| if text.is_empty() { String::new() } else { format!("{prefix}{text}") };
    format!("may not list and watch {resource}{}{}{}", part(".", group), part(" named ", name), part(" in ", namespace))
}

impl Shared {
    fn announce(&self, change: AccessChange) {
        if change != AccessChange::Unchanged {
            self.changes.send_modify(|regains| *regains += u64::from(change == AccessChange::Regained));
        }
    }
}

impl Doubter for Shared {
    fn doubt(&self, namespaces: &HashSet<SmolStr>) {
        // The account itself is in its namespace, and so is the host's right to impersonate it.
        let affects_all = namespaces.contains("") || namespaces.contains(self.name.namespace.as_str());
        let is_affected = |question: &AccessQuestion| {
            affects_all
                || matches!(question, AccessQuestion::Follow { namespace, .. } if namespaces.contains(namespace))
        };
        let change = self.rights.lock().doubt(is_affected, Instant::now());
        self.announce(change);
        self.rescheduled.notify_one();
    }
}

/// As a guest gets it. None is `NotGranted`, which would tell the host that a delete may go ahead without the read.
impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Pending(message) => Self::new(reason::NOT_SYNCED, message),
            Refusal::Denied(message) => Self { code: 403, ..Self::new("Forbidden", message) },
            Refusal::Failed(error) if error.is_forbidden() => error,
            Refusal::Failed(error) => Self::new(reason::NOT_SYNCED, error.message),
        }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Pending(message) => Self::new(status::reason::SYNCING, message),
            Refusal::Denied(message) => Self::new(status::reason::ACCOUNT_FORBIDDEN, message),
            Refusal::Failed(error) if error.is_forbidden() => Self::host_forbidden(&error),
            Refusal::Failed(error) if error.reason == reason::NOT_SYNCED => {
                Self::new(status::reason::SYNCING, error.message)
            }
            Refusal::Failed(error) if error.reason == reason::INVALID_KUBECONFIG => {
                Self::new(reason::INVALID_KUBECONFIG, error.message)
            }
            Refusal::Failed(error) => Self::new(reason::UNREACHABLE, error.message),
        }
    }
}

/// Asks one question at a time.
struct Reviewer {
    shared: Arc<Shared>,
    account: Client,
    host: Client,
    rbac: Arc<RbacWatch>,
    timers: Timers,
}

impl Reviewer {
    async fn run(self) {
        let Shared { rights, rescheduled, .. } = &*self.shared;
        loop {
            let next = rights.lock().next(Instant::now());
            match next {
                NextCheck::Wait(Some(due)) => drop(timeout_at(due.into(), rescheduled.notified()).await),
                NextCheck::Wait(None) => rescheduled.notified().await,
                NextCheck::Ask { question, is_extra } => {
                    if is_extra {
                        self.rbac.admit_extra_question().await;
                    }
                    let (asked, result) = (Instant::now(), Box::pin(self.ask(&question)).await);
                    let refresh = self.refresh_period();
                    let change = rights.lock().record(question, result, asked, refresh, Instant::now());
                    self.shared.announce(change);
                }
            }
        }
    }

    fn refresh_period(&self) -> Duration {
        let usual = self.timers.rights_expiry / 2;
        if self.rbac.sees_every_change() { usual } else { usual.min(self.timers.retry_cap) }
    }

    async fn ask(&self, question: &AccessQuestion) -> Result<bool, ApiError> {
        let AccessQuestion::Follow { group, resource, namespace, name } = question else {
            let (accounts, account) = (resource_of::<v1::ServiceAccount>(), &self.shared.name);
            let target = Target::of(&accounts, &account.namespace, &account.name);
            return Ok(self.host.get(&accounts, &target, Projection::METADATA).await?.is_some());
        };
        let access = |verb| Access { cluster: "", verb, group, resource, subresource: "", namespace, name };
        Ok(self.account.may(&access("list")).await? && self.account.may(&access("watch")).await?)
    }
}
