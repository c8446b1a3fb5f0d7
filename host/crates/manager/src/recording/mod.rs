//! One reconcile, with every answer that the host gave it, as a file that can be run again.
//!
//! Recording and replaying are two [`HostApi`](pintle_runtime::api::HostApi)s. The first passes each question
//! on and notes the answer; the second answers from the notes.
//!
//! Users keep these files, so every later host must read version 1 as docs/recordings.md lays it
//! down. The Rust SDK has a reader of its own.

mod answers;
mod file;
mod questions;
mod recorder;
mod redact;
mod replayer;

pub use file::{ParseError, Recording, summary};
pub use recorder::{RecordingTooLarge, record};
pub use replayer::{Divergence, Replayed, replay};
