//! The signals that ask a command to stop. One that comes while nobody waits is kept.

use anyhow::Context;
use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct StopSignals(Vec<(Signal, &'static str)>);

impl StopSignals {
    pub fn listen() -> anyhow::Result<Self> {
        let hangup = (!is_hangup_ignored()).then_some((SignalKind::hangup(), "SIGHUP"));
        let kinds =
            [(SignalKind::terminate(), "SIGTERM"), (SignalKind::interrupt(), "SIGINT")].into_iter().chain(hangup);
        let signals = kinds.map(|(kind, name)| signal(kind).map(|signal| (signal, name)));
        signals.collect::<Result<_, _>>().map(Self).context("could not listen for signals")
    }

    /// Gives the signal's name.
    pub async fn next(&mut self) -> &'static str {
        let (_, index, _) = select_all(self.0.iter_mut().map(|(signal, _)| Box::pin(signal.recv()))).await;
        self.0[index].1
    }
}

/// As under `nohup`, whose point is that the command outlives its terminal.
fn is_hangup_ignored() -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
