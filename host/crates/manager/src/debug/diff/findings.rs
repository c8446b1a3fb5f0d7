//! From the footprint of one key's run to what may be shown of it.

use std::collections::BTreeSet;

use pintle_core::Key;
use pintle_runtime::{
    delta,
    redaction::{self, Redactor},
};
use serde_json::Value;

use super::{
    drafts::without_noise,
    footprint::Footprint,
    report::{DiffedWrite, Gap, gap},
};

const MAX_MESSAGE_BYTES: usize = 1024;

/// As `kubectl diff` has them.
const MASK: &str = "***";
const CHANGED_MASKS: [&str; 2] = ["*** (before)", "*** (after)"];

/// Where the running version does no better, these tell nothing of the candidate.
const COMPARABLE: [&str; 6] = [gap::ENQUEUED, gap::FAILED, gap::NOT_GRANTED, gap::REFUSED, gap::TRAPPED, gap::UNREAD];

#[derive(Default)]
pub(super) struct Findings {
    pub changes: Vec<DiffedWrite>,
    pub gaps: Vec<Gap>,
}

impl Findings {
    pub fn new(footprint: Footprint, key: &Key, show_secrets: bool) -> Self {
        let redactor = if show_secrets { Redactor::default() } else { secrets_in(&footprint) };
        let changes = footprint.drafts.iter().filter_map(|(place, draft)| {
            let action = draft.action()?;
            // The content of what goes is of little use, and may hold a copy of a Secret that was never read.
            let [mut before, mut after] = match action {
                "delete" => [Value::Null, Value::Null],
                _ => [&draft.stored, &draft.latest].map(without_noise),
            };
            if !show_secrets {
                mask([Some(&mut before), Some(&mut after)], false, &redactor);
            }
            let (diff, patch) = (delta::unified(&before, &after), delta::merge_patch(&before, &after));
            let (object, subresource) = (place.key(), place.subresource.to_string());
            Some(DiffedWrite { action: action.into(), object, subresource, key: key.clone(), diff, patch })
        });
        let gaps = footprint.gaps.iter().map(|(reason, message)| {
            let message = shortened(redactor.text(message));
            Gap { key: Some(key.clone()), differs: *reason != gap::EVENT, ..Gap::new(reason, message) }
        });
        Self { changes: changes.collect(), gaps: gaps.collect() }
    }

    pub fn may_be_old_news(&self) -> bool {
        self.gaps.iter().any(is_comparable)
    }

    pub fn discount(&mut self, running: &Self) {
        for gap in self.gaps.iter_mut().filter(|gap| is_comparable(gap)) {
            gap.differs = !running.gaps.iter().any(|old| old.reason == gap.reason && old.message == gap.message);
        }
    }
}

/// A hook's message, and the diff of what it changed.
pub(super) fn shown(footprint: &Footprint, message: &str, change: &[Value; 2], show_secrets: bool) -> (String, String) {
    let (mut redactor, [mut before, mut after]) = (Redactor::default(), change.each_ref().map(without_noise));
    if !show_secrets {
        redactor = secrets_in(footprint);
        change.iter().for_each(|object| redactor.learn_from_document(object));
        mask([Some(&mut before), Some(&mut after)], false, &redactor);
    }
    (shortened(redactor.text(message)), delta::unified(&before, &after))
}

fn shortened(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        message.replace_range(message.floor_char_boundary(MAX_MESSAGE_BYTES).., "…");
    }
    message
}

fn is_comparable(gap: &Gap) -> bool {
    COMPARABLE.contains(&gap.reason.as_str())
}

fn secrets_in(footprint: &Footprint) -> Redactor {
    let mut redactor = Redactor::default();
    footprint.named_secrets.iter().for_each(|value| redactor.learn(value));
    for secret in &footprint.secrets_read {
        redactor.learn_from_secret(&serde_json::from_str::<Value>(secret).unwrap_or_default());
    }
    for draft in footprint.drafts.values() {
        [&draft.stored, &draft.latest].into_iter().for_each(|object| redactor.learn_from_document(object));
    }
    redactor
}

/// Masks the entries of Secrets, and any text with a Secret's value in it. It walks both versions
/// together: what a value replaces is likely the value before it, which no Secret holds any more.
fn mask(mut pair: [Option<&mut Value>; 2], is_entry: bool, redactor: &Redactor) {
    let is_sensitive = |text: &str| is_entry || redactor.text(text) != text;
    if pair.iter().flatten().filter_map(|value| value.as_str()).any(is_sensitive) {
        let is_change = matches!(&pair, [Some(before), Some(after)] if before != after);
        for (value, changed_mask) in pair.iter_mut().zip(CHANGED_MASKS) {
            if let Some(value) = value {
                **value = if is_change { changed_mask } else { MASK }.into();
            }
        }
        return;
    }
    let is_secret = pair.iter().flatten().any(|value| redaction::is_secret(value));
    let objects = pair.iter().flatten().filter_map(|value| value.as_object());
    let names: BTreeSet<_> = objects.flat_map(|members| members.keys().cloned()).collect();
    for name in names {
        let is_entry = is_entry || (is_secret && ["data", "stringData"].contains(&name.as_str()));
        mask(pair.each_mut().map(|value| value.as_mut()?.get_mut(&name)), is_entry, redactor);
    }
    let length = pair.iter().flatten().filter_map(|value| value.as_array()).map(Vec::len).max();
    for index in 0..length.unwrap_or(0) {
        mask(pair.each_mut().map(|value| value.as_mut()?.get_mut(index)), is_entry, redactor);
    }
}
