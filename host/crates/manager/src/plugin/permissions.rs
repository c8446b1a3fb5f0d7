//! What a version may do: what both its own manifest and the newest one allow.
//!
//! So `suspend`, lower rate limits and removed grants apply at once, even if the new version fails to load.

use std::sync::Arc;

use parking_lot::RwLock;
use pintle_core::{Access, ApiError, manifest::Spec, reason};
use reqwest::Url;

#[derive(Default)]
pub(crate) struct Permissions {
    newest: RwLock<Option<Arc<Spec>>>,
    /// Another plugin's permissions and running spec, whose grants bound these.
    ceiling: Option<(Arc<Self>, Arc<Spec>)>,
}

impl Permissions {
    pub fn within(outer: Arc<Self>, spec: Arc<Spec>) -> Self {
        Self { newest: RwLock::default(), ceiling: Some((outer, spec)) }
    }

    /// Tells whether the `running` version may now have a right that the spec before denied it.
    pub fn set_newest(&self, spec: &Spec, running: Option<&Spec>) -> bool {
        let earlier = self.newest.write().replace(Arc::new(spec.clone()));
        let differ = |a: &Spec, b: &Spec| {
            (&a.grants, &a.secrets, &a.allowed_hosts) != (&b.grants, &b.secrets, &b.allowed_hosts)
                || a.service_account != b.service_account
        };
        earlier.zip(running).is_some_and(|(earlier, running)| differ(&earlier, spec) && differ(&earlier, running))
    }

    pub fn newest(&self) -> Option<Arc<Spec>> {
        self.newest.read().clone()
    }

    pub fn is_suspended(&self, own: &Spec) -> bool {
        self.newest.read().as_deref().unwrap_or(own).suspend
    }

    pub fn allows(&self, own: &Spec, access: &Access<'_>) -> bool {
        self.both(own, |spec| spec.grants.allows(access))
            && self.ceiling.as_ref().is_none_or(|(outer, spec)| outer.allows(spec, access))
    }

    pub fn authorize(&self, own: &Spec, access: &Access<'_>) -> Result<(), ApiError> {
        match self.allows(own, access) {
            true => Ok(()),
            false => self.check_account(own).and(Err(ApiError::new(reason::NOT_GRANTED, lacks_rule(access)))),
        }
    }

    /// A version has no right left once the manifest has taken its identity away.
    pub fn check_account(&self, own: &Spec) -> Result<(), ApiError> {
        match self.both(own, |_| true) {
            true => Ok(()),
            false => {
                Err(ApiError::new(reason::NOT_GRANTED, "not granted: the manifest has another serviceAccount now"))
            }
        }
    }

    pub fn allows_url(&self, own: &Spec, url: &Url) -> bool {
        self.both(own, |spec| spec.allowed_hosts.allows(url))
    }

    /// Whether both manifests mean the same by this name.
    pub fn allows_secret(&self, own: &Spec, name: &str) -> bool {
        own.secrets.get(name).is_some_and(|entry| self.both(own, |spec| spec.secrets.get(name) == Some(entry)))
    }

    pub fn writes_per_minute(&self, own: &Spec) -> Option<u32> {
        let newest = self.newest.read().as_ref().and_then(|newest| newest.limits.writes_per_minute);
        newest.into_iter().chain(own.limits.writes_per_minute).min()
    }

    fn both(&self, own: &Spec, allows: impl Fn(&Spec) -> bool) -> bool {
        let agrees = |newest: &Spec| newest.service_account == own.service_account && allows(newest);
        allows(own) && self.newest.read().as_deref().is_none_or(agrees)
    }
}

pub(super) fn lacks_rule(access: &Access<'_>) -> String {
    format!("not granted: the manifest's grants lack {access}")
}
