//! The hooks that a plugin still serves beside its running version's, because the API server may yet call them.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use smol_str::SmolStr;

use super::{hooks::Converter, version::Version};
use crate::registered::Conversion;

/// Those of every loaded version, the newest first. A version's caches wait for its converter, so that serves
/// from the moment that it is loaded.
#[derive(Default)]
pub(crate) struct Converters(Mutex<Vec<Arc<Converter>>>);

impl Converters {
    pub fn add(&self, converter: Arc<Converter>) {
        self.0.lock().insert(0, converter);
    }

    pub fn of(&self, crd: &str) -> Vec<Arc<Converter>> {
        self.0.lock().iter().filter(|converter| converter.crds.iter().any(|it| it == crd)).cloned().collect()
    }

    pub fn crds(&self) -> Vec<SmolStr> {
        self.0.lock().iter().flat_map(|converter| converter.crds.clone()).collect()
    }

    /// Drops those whose version is gone, unless a registered CRD has no other that will do.
    pub fn sweep(&self, registered: &[(&SmolStr, &Conversion)]) {
        let serves = |converter: &Converter, (crd, conversion): &(&SmolStr, &Conversion)| {
            converter.crds.contains(crd) && conversion.definition.gap_in(&converter.description.hooks).is_none()
        };
        let mut all = self.0.lock();
        let is_loaded = |converter: &Arc<Converter>| Arc::strong_count(converter) > 1;
        let mut unserved = registered.to_vec();
        unserved.retain(|crd| !all.iter().any(|converter| is_loaded(converter) && serves(converter, crd)));
        all.retain(|converter| {
            is_loaded(converter) || unserved.extract_if(.., |crd| serves(converter, crd)).count() > 0
        });
    }
}

/// Versions that are loaded, and wait for their watches. After a restart the API server calls their hooks already, and
/// what mends the watches may have to pass those.
#[derive(Default)]
pub(crate) struct Prepared(Mutex<Vec<Weak<Version>>>);

impl Prepared {
    pub fn add(&self, version: &Arc<Version>) {
        let mut all = self.0.lock();
        all.retain(|version| version.strong_count() > 0);
        all.push(Arc::downgrade(version));
    }

    pub(super) fn newest(&self) -> Option<Arc<Version>> {
        self.0.lock().iter().rev().find_map(Weak::upgrade)
    }
}

/// Versions that were swapped for one whose admission hooks are registered otherwise, the newest first. Each has
/// when it was last seen to be the registered one.
#[derive(Default)]
pub(crate) struct Retired(Mutex<Vec<(Arc<Version>, Instant)>>);

impl Retired {
    pub(super) fn add(&self, version: Arc<Version>) {
        let mut all = self.0.lock();
        all.retain(|(other, _)| other.offer_id() != version.offer_id());
        all.insert(0, (version, Instant::now()));
    }

    pub fn all(&self) -> Vec<Arc<Version>> {
        self.0.lock().iter().map(|(version, _)| version.clone()).collect()
    }

    pub fn sweep(&self, registered: Option<&SmolStr>, running: Option<&SmolStr>, settle: Duration) {
        self.0.lock().retain_mut(|(version, seen)| {
            if version.offer_id() == registered {
                *seen = Instant::now();
            }
            version.offer_id() != running && seen.elapsed() < settle
        });
    }
}
