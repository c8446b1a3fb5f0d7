//! The signals that ask a command to stop. One that comes while nobody waits is kept.

use anyhow::Context;
use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

const TERMINATE: (SignalKind, &str) = (SignalKind::terminate(), "SIGTERM");
const INTERRUPT: (SignalKind, &str) = (SignalKind::interrupt(), "SIGINT");
const HANGUP: (SignalKind, &str) = (SignalKind::hangup(), "SIGHUP");

pub struct StopSignals(Vec<(Signal, &'static str)>);

impl StopSignals {
    pub fn listen() -> anyhow::Result<Self> {
        Self::of(&[TERMINATE, INTERRUPT])
    }

    /// For a command that must also clean up when its terminal closes.
    pub fn of_terminal() -> anyhow::Result<Self> {
        Self::of(&[TERMINATE, INTERRUPT, HANGUP])
    }

    fn of(kinds: &[(SignalKind, &'static str)]) -> anyhow::Result<Self> {
        let signals = kinds.iter().map(|&(kind, name)| signal(kind).map(|signal| (signal, name)));
        signals.collect::<Result<_, _>>().map(Self).context("could not listen for signals")
    }

    /// Gives the signal's name.
    pub async fn next(&mut self) -> &'static str {
        let (_, index, _) = select_all(self.0.iter_mut().map(|(signal, _)| Box::pin(signal.recv()))).await;
        self.0[index].1
    }
}
