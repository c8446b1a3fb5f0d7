//! Advances the engines' epochs, which makes a running guest yield to other tasks.
//!
//! It is an OS thread because spinning guests may hold every runtime thread. It ticks fast only
//! while some guest is computing at length, and not at all while none is called.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    thread::{self, Thread},
    time::Duration,
};

use wasmtime::Engine;

const FAST: Duration = Duration::from_millis(1);
const SLOW: Duration = Duration::from_millis(20);
/// How many ticks a pace outlasts its cause, so that a stream of short calls wakes no thread.
const AFTERGLOW: u32 = 50;

pub(crate) struct Ticker {
    demand: Arc<Demand>,
    thread: Thread,
}

#[derive(Default)]
pub(crate) struct Demand {
    calls: AtomicU32,
    ticks_left: AtomicU32,
    fast_ticks_left: AtomicU32,
}

/// Keeps the ticks coming.
pub(crate) struct Ticking<'a>(&'a Demand);

impl Ticker {
    pub fn start(engines: Vec<Engine>) -> std::io::Result<Self> {
        let demand = Arc::new(Demand::default());
        let weak = Arc::downgrade(&demand);
        let tick = move || {
            let _sentinel = pintle_supervisor::Sentinel("interrupts guests");
            while let Some(pause) = weak.upgrade().map(|demand| demand.next_pause()) {
                match pause {
                    Some(pause) => thread::sleep(pause),
                    None => thread::park(),
                }
                engines.iter().for_each(Engine::increment_epoch);
            }
        };
        Ok(Self { demand, thread: thread::Builder::new().name("epoch".into()).spawn(tick)?.thread().clone() })
    }

    pub fn during_call(&self) -> Ticking<'_> {
        self.demand.calls.fetch_add(1, Ordering::SeqCst);
        if self.demand.ticks_left.swap(AFTERGLOW, Ordering::SeqCst) == 0 {
            self.thread.unpark();
        }
        Ticking(&self.demand)
    }

    pub fn demand(&self) -> Arc<Demand> {
        self.demand.clone()
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.demand = Arc::default();
        self.thread.unpark();
    }
}

impl Demand {
    pub fn hurry(&self) {
        self.fast_ticks_left.store(AFTERGLOW, Ordering::Relaxed);
    }

    /// None: nobody needs a tick.
    fn next_pause(&self) -> Option<Duration> {
        let count_down = |left: &AtomicU32| {
            left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)).is_ok()
        };
        let wanted = count_down(&self.ticks_left) || self.calls.load(Ordering::SeqCst) > 0;
        wanted.then(|| if count_down(&self.fast_ticks_left) { FAST } else { SLOW })
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, Ordering::SeqCst);
    }
}
