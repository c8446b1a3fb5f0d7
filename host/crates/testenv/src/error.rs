//! Why a control plane did not start, or stopped.

use std::{io, process::ExitStatus, time::Duration};

/// Generous, since a busy CI machine may start several control planes at once.
pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "found no {program} in KUBEBUILDER_ASSETS or on PATH. Install the package {package} from conda-forge, \
         or run `make demo` in Pintle's source folder, which installs one that this command finds"
    )]
    Missing { program: &'static str, package: &'static str },
    #[error("{program} stopped ({status}); its log ends:\n{log_tail}")]
    Exited { program: &'static str, status: ExitStatus, log_tail: String },
    #[error("{program} was not ready within {START_TIMEOUT:?}; its log ends:\n{log_tail}")]
    NotReady { program: &'static str, log_tail: String },
    #[error("could not {action}")]
    Io { action: String, source: io::Error },
    #[error("could not make the cluster's certificates")]
    Certificates(#[from] rcgen::Error),
    #[error("could not make a client for the cluster")]
    Client(#[from] reqwest::Error),
}

impl Error {
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        let action = action.into();
        |source| Self::Io { action, source }
    }
}
