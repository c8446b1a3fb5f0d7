//! What became of one manifest, or of one order.

use fleet_api::work;
use pintle_sdk::prelude::*;
use pintle_sdk::serde_json::{Value, json};

use crate::availability::Availability;

pub struct Outcome {
    pub identifier: Value,
    pub state: State,
}

pub enum State {
    Applied(Availability),
    /// The object was only compared, and differs at these paths.
    Compared(Vec<String>),
    /// The object was there first, and is not taken over since it differs at these paths.
    Differs(Vec<String>),
    /// Not yet, and nothing is wrong. An event will wake the Work.
    Pending(String),
    /// Something on the member or in another Work must change first. That will wake the Work.
    Blocked(Error),
    /// Worth trying again.
    Failed(Error),
}

impl Outcome {
    pub fn new(ordinal: usize, key: &Key, version: &str, state: State) -> Self {
        let served = Cluster::local().kinds_in(&key.group).unwrap_or_default();
        let served = served.iter().find(|served| served.kind.kind == key.kind);
        let version = served.filter(|_| version.is_empty()).map_or(version, |served| &served.kind.version);
        let mut identifier = work::identifier(key, version);
        identifier["ordinal"] = json!(ordinal);
        if let Some(served) = served {
            identifier["resource"] = json!(served.plural);
        }
        Self { identifier, state }
    }

    pub fn failure(&self) -> Option<Error> {
        let State::Failed(error) = &self.state else { return None };
        Some(error.clone().context(work::key_in(&self.identifier)))
    }
}
