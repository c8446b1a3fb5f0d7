//! How a call into a guest can fail to give an answer.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The guest returned an error.
    Refused,
    /// A panic, a stack overflow, or a limit.
    Trap,
    Timeout,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    /// The guest's function names, innermost first.
    pub backtrace: Option<String>,
}

impl Fault {
    pub fn new(kind: FaultKind, message: String) -> Self {
        Self { kind, message, backtrace: None }
    }
}
