//! Which installation runs a Controller object: the one that its status names.
//!
//! An installation cannot see another's Lease. So one that selects the object too names itself as the contender, and
//! the holder removes that. If nobody does, the holder has gone, and the contender takes over.

use std::time::{Duration, Instant};

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim<'a> {
    Unclaimed,
    Ours,
    Theirs(&'a str),
}

impl<'a> Claim<'a> {
    pub fn of(status: &'a Value, installation: &str) -> Self {
        match status["installation"].as_str() {
            None | Some("") => Self::Unclaimed,
            Some(holder) if holder == installation => Self::Ours,
            Some(holder) => Self::Theirs(holder),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Move {
    Challenge,
    TakeOver,
    WaitUntil(Instant),
}

/// What an installation remembers of one object that another has.
#[derive(Default)]
pub struct Contest {
    last_challenge: Option<Instant>,
    /// The resource version that has a contender, and when it was first seen.
    unanswered: Option<(String, Instant)>,
}

impl Contest {
    /// Any installation's challenge serves, since a holder that lives would answer it.
    pub fn next(&mut self, status: &Value, resource_version: &str, patience: Duration, now: Instant) -> Move {
        let (since, overdue) = if status["contender"].is_string() {
            self.unanswered.take_if(|(version, _)| version != resource_version);
            (Some(self.unanswered.get_or_insert_with(|| (resource_version.into(), now)).1), Move::TakeOver)
        } else {
            (self.last_challenge, Move::Challenge)
        };
        since.map(|since| since + patience).filter(|due| *due > now).map_or(overdue, Move::WaitUntil)
    }

    pub fn note_challenge(&mut self, now: Instant) {
        self.last_challenge = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(300);

    #[test]
    fn only_a_challenge_that_stands_untouched_leads_to_a_takeover() {
        let (held, contested) = (json!({"installation": "a"}), json!({"installation": "a", "contender": "b"}));
        let (mut contest, start) = (Contest::default(), Instant::now());
        let after = |periods: u32| start + PATIENCE * periods;
        assert_eq!(contest.next(&held, "1", PATIENCE, start), Move::Challenge);
        contest.note_challenge(start);
        assert_eq!(contest.next(&contested, "2", PATIENCE, start), Move::WaitUntil(after(1)));
        assert_eq!(contest.next(&held, "3", PATIENCE, start), Move::WaitUntil(after(1)));
        assert_eq!(contest.next(&held, "3", PATIENCE, after(1)), Move::Challenge);

        assert_eq!(contest.next(&contested, "4", PATIENCE, after(1)), Move::WaitUntil(after(2)));
        assert_eq!(contest.next(&contested, "4", PATIENCE, after(2)), Move::TakeOver);
    }
}
