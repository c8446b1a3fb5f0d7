//! A file from `pintle record`, as a unit test.

mod player;

use std::fmt;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Value, json};

use self::player::Player;
use crate::backend::native;
use crate::controller::Action;
use crate::model::{Error, Key, Result};
use crate::plugin::{ControllerFn, Plugin};

const FORMAT: &str = "pintle-recording";
const VERSION: u64 = 1;

/// One real reconcile, with every answer that the host gave it.
///
/// ```no_run
/// # use pintle_sdk::prelude::*;
/// use pintle_sdk::testing::Recording;
/// # fn reflector() -> Controller { Controller::new() }
///
/// let recording = Recording::read("tests/settings.recording.json").unwrap();
/// recording.replay(reflector).unwrap().assert_identical();
/// ```
///
/// The plugin runs natively, so a debugger and `dbg!` work, and a panic fails the test. One whose
/// calls follow the order of a `HashMap` departs, since that order is not the component's.
pub struct Recording(Rc<File>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    recorded_at: String,
    controller: String,
    key: Value,
    config: Value,
    redacted: usize,
    calls: Vec<Call>,
    outcome: Value,
}

#[derive(Deserialize)]
struct Call {
    call: String,
    question: Value,
    #[serde(default)]
    answer: Value,
    #[serde(default)]
    error: Value,
    #[serde(default)]
    unanswered: bool,
    /// How many of the calls after it the host made on its behalf.
    #[serde(default)]
    steps: usize,
}

/// What came of running a [`Recording`] again.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "a departure fails no test by itself"]
pub struct Replay {
    /// What the reconcile returned. After a departure, each of its calls failed.
    pub result: Result<Action>,
    /// None if it did all that was recorded, and nothing else.
    pub departure: Option<Departure>,
}

/// The first point at which a replay differs. Each side is a call, as `{call, question}`, or an end,
/// as `{outcome}`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Departure {
    /// How many of the recording's calls come before it.
    pub after: usize,
    pub recorded: Value,
    pub replayed: Value,
    redacted: usize,
}

impl Recording {
    /// Under `cargo test`, a relative path starts at the crate's folder.
    pub fn read(path: impl AsRef<std::path::Path>) -> Result<Self> {
        let read = || Self::parse(&std::fs::read_to_string(&path)?);
        read().map_err(|error| error.context(path.as_ref().display()))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |why: String| Error::new("InvalidRecording", why);
        let file: Value = serde_json::from_str(text).map_err(|error| match error.is_eof() {
            true => invalid("the recording is truncated".into()),
            false => invalid(format!("it is not a Pintle recording: {error}")),
        })?;
        match file["version"].as_u64() {
            _ if file["format"] != FORMAT => Err(invalid("it is not a Pintle recording".into())),
            Some(newer) if newer > VERSION => {
                Err(invalid(format!("the recording is in version {newer} of the format: upgrade the SDK")))
            }
            Some(VERSION) => match serde_json::from_value(file) {
                Ok(file) => Ok(Self(Rc::new(file))),
                Err(error) => Err(invalid(format!("the recording is damaged: {error}"))),
            },
            _ => Err(invalid("the recording has no valid version".into())),
        }
    }

    pub fn key(&self) -> Key {
        player::key(&self.0.key)
    }

    /// Loads a `#[controller]` function with the recorded config, and reconciles the recorded key.
    /// An error is what would refuse the load, or damage to the recording.
    pub fn replay<S>(&self, controller: impl ControllerFn<S>) -> Result<Replay> {
        let player = Rc::new(Player::new(self.0.clone())?);
        let earlier = native::CURRENT.replace(Some(player.clone()));
        let result = controller.load().map(|loaded| {
            let Plugin::Controller(running) = loaded.0 else { unreachable!() };
            running.reconcile(&self.key())
        });
        native::CURRENT.set(earlier);
        let result = result?;
        Ok(Replay { departure: player.finish(outcome(&result))?, result })
    }
}

impl Replay {
    /// Panics with the departure, if there is one.
    #[track_caller]
    pub fn assert_identical(&self) {
        if let Some(departure) = &self.departure {
            panic!("{departure}");
        }
    }
}

impl fmt::Display for Departure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { after, recorded, replayed, redacted } = self;
        write!(f, "the replay departs after {after} call(s)\nrecorded: {recorded:#}\nreplayed: {replayed:#}")?;
        if *redacted > 0 {
            write!(f, "\n{redacted} secret value(s) have stand-ins, which differ when they are parsed or hashed")?;
        }
        Ok(())
    }
}

fn outcome(result: &Result<Action>) -> Value {
    player::without_defaults(match result.as_ref().map_err(|error| &*error.0) {
        Ok(Action::Done) => json!({"result": "done"}),
        Ok(Action::RequeueAfter(delay)) => json!({"result": "requeue-after", "delayMs": player::millis(*delay)}),
        Err(error) if error.terminal => json!({"result": "terminal", "reason": error.reason, "message": error.message}),
        Err(error) => json!({
            "result": "error",
            "reason": error.reason,
            "message": error.message,
            "maxRetries": error.max_retries,
            "minDelayMs": error.min_delay.map(player::millis).filter(|millis| *millis > 0),
        }),
    })
}
