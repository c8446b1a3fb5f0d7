//! The host's internal delays, which `--timer NAME=DURATION` can change.

use std::time::Duration;

macro_rules! timers {
    ($($(#[doc = $doc:literal])+ $field:ident = $default:expr,)+) => {
        #[derive(Clone, Copy, Debug)]
        pub struct Timers {
            $($(#[doc = $doc])+ pub $field: Duration,)+
        }

        impl Default for Timers {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        impl Timers {
            fn by_name(&mut self) -> Vec<(String, &mut Duration)> {
                vec![$((stringify!($field).replace('_', "-"), &mut self.$field),)+]
            }
        }
    };
}

timers! {
    /// A failed key's first delay. It doubles with each failure, as in controller-runtime.
    backoff_base = Duration::from_millis(5),
    /// A failed key's longest delay, as in controller-runtime.
    backoff_cap = Duration::from_secs(1000),
    /// How long a request may go unanswered: the API server's own limit, and a little more.
    request_timeout = Duration::from_secs(65),
    /// How long a plugin's HTTP request may take, unless it says: short enough to fail before its call does.
    http_timeout = Duration::from_secs(10),
    /// The longest that a watch is asked to last. Only its end proves that a quiet link is alive.
    watch_timeout = Duration::from_secs(120),
    /// How long past its timeout a watch may stay open before it counts as frozen.
    watch_grace = Duration::from_secs(10),
    /// The longest delay between tries at a failing list, watch or discovery, as in client-go.
    retry_cap = Duration::from_secs(30),
    /// How long a controller goes on from its caches while their server is away or throttles. Then it is parked.
    outage_grace = Duration::from_secs(120),
    /// How long the host may make no progress before it fails `/healthz` and gives up the Lease.
    stall = Duration::from_secs(30),
    /// How often discovery is read although no CRD or APIService changed.
    discovery_poll = Duration::from_secs(300),
    /// The longest that the server's word on an account's right is relied on. It is asked again after half of that.
    rights_expiry = Duration::from_secs(300),
    /// How long an installation has to answer another that selects its Controller too, before that one takes over.
    takeover = Duration::from_secs(300),
    /// How long an informer outlives its last user, so that a returning one need not list again.
    informer_linger = Duration::from_secs(30),
    /// How long after an informer starts a read will still wait for it, and how long discovery waits for the CRDs.
    sync_wait = Duration::from_secs(5),
    /// How long a key's next reconcile waits for the cache to see that key's writes.
    own_writes_wait = Duration::from_secs(5),
    /// How long a key must keep failing before its controller is degraded.
    failure_grace = Duration::from_secs(10),
    /// How long children outlive an owner that the host never saw go, since a restore may bring it back.
    orphan_grace = Duration::from_secs(600),
    /// How long a fight over an object is remembered after its last round.
    fight_linger = Duration::from_secs(30),
    /// After a burst of 1,000 lines, a plugin may log one line in this time.
    log_pace = Duration::from_millis(10),
    /// How long an unused instance is kept warm.
    instance_idle = Duration::from_secs(60),
    /// How often plugin directories and kubeconfig files are read although no file event came.
    rescan = Duration::from_secs(10),
    /// How long a manifest that was written in place must stay unchanged before it is read.
    manifest_settle = Duration::from_secs(1),
    /// How long a controller outlives its manifest file, which an editor may be about to put back.
    manifest_linger = Duration::from_secs(1),
    /// How long a replica that serves webhooks may be silent, or not ready, before the leader no longer waits for it.
    replica_expiry = Duration::from_secs(30),
    /// How long API servers get to take in a change of the webhooks, before what it replaced is dropped.
    webhook_settle = Duration::from_secs(30),
    /// How long API servers get to start calling a new converter, before informers read through it.
    converter_settle = Duration::from_secs(2),
    /// How long a host that is stopping still serves webhooks, until its Service has let go of it.
    webhook_drain = Duration::from_secs(5),
    /// How long a certificate that the host makes is valid. It is replaced after two thirds of that.
    certificate_lifetime = Duration::from_secs(365 * 24 * 3600),
    /// How long reconciles in flight get to finish at shutdown, as in controller-runtime.
    shutdown = Duration::from_secs(30),
}

impl Timers {
    pub fn set(&mut self, name: &str, value: Duration) -> Result<(), String> {
        if value.is_zero() {
            return Err(format!("the timer {name} cannot be zero"));
        }
        let mut names = Vec::new();
        for (known, timer) in self.by_name() {
            if known == name {
                *timer = value;
                return Ok(());
            }
            names.push(known);
        }
        Err(format!("there is no timer {name:?}; there are {}", names.join(", ")))
    }
}
