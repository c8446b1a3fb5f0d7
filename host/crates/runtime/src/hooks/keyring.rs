//! Replaces the webhook server's certificate with no gap.
//!
//! ```text
//! serving A, trust A  ->  serving A, trust A and B  ->  serving B, trust A and B  ->  serving B, trust B
//! ```
//!
//! API servers get time to take in the second step, and every replica must have taken the third.

use std::time::Duration;

use pintle_core::marks;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// All in PEM. It has no `Debug`, since it holds a key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Certificate {
    pub chain: String,
    pub key: String,
    pub authority: String,
    /// The name that it is for.
    pub host: String,
    /// In seconds since the Unix epoch. None if someone else renews it.
    pub renew_at: Option<u64>,
}

impl Certificate {
    pub fn id(&self) -> SmolStr {
        marks::digest(&self.chain)[..12].into()
    }
}

/// What an installation's replicas share.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Keyring {
    pub serving: Certificate,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rotation: Option<Rotation>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Rotation {
    Announced { next: Certificate, at: u64 },
    Switched { previous: SmolStr, authority: String },
}

/// What the leader knows.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub now: u64,
    pub host: &'a str,
    /// The one that someone else has issued, if the host is to take those.
    pub issued: Option<&'a Certificate>,
    /// Every webhook has had the present bundle for long enough.
    pub is_trusted: bool,
    /// Every replica serves with [`Keyring::serving`].
    pub is_served: bool,
    /// How long a webhook that cannot be given the bundle may hold up the others' renewal.
    pub patience: Duration,
}

impl Keyring {
    pub fn new(serving: Certificate) -> Self {
        Self { serving, rotation: None }
    }

    /// The authorities that API servers must trust.
    pub fn bundle(&self) -> String {
        let other = self.rotation.as_ref().map(|rotation| match rotation {
            Rotation::Announced { next, .. } => &next.authority,
            Rotation::Switched { authority, .. } => authority,
        });
        let mut all: Vec<_> = other.into_iter().chain([&self.serving.authority]).map(|pem| pem.trim()).collect();
        // The switch then leaves the bundle as it is.
        all.sort_unstable();
        all.dedup();
        all.join("\n") + "\n"
    }

    /// Whether the bundle covers a replica that serves with this certificate.
    pub fn covers(&self, id: &str) -> bool {
        self.serving.id() == id || matches!(&self.rotation, Some(Rotation::Switched { previous, .. }) if previous == id)
    }

    /// Has the next step replace a certificate of the host's own making.
    pub fn expire(&mut self) {
        self.serving.renew_at = self.serving.renew_at.map(|_| 0);
    }

    /// Takes at most one step. `make` is called only for a new certificate.
    pub fn advanced<E>(&self, facts: Facts<'_>, make: impl FnOnce() -> Result<Certificate, E>) -> Result<Self, E> {
        let Self { serving, rotation } = self.clone();
        let announce = |next| Some(Rotation::Announced { next, at: facts.now });
        let is_due = serving.host != facts.host || serving.renew_at.is_none_or(|due| due <= facts.now);
        let rotation = match (rotation, facts.issued) {
            (Some(Rotation::Announced { next, at }), _)
                if facts.is_trusted || at + facts.patience.as_secs() < facts.now =>
            {
                let rotation = Rotation::Switched { previous: serving.id(), authority: serving.authority };
                return Ok(Self { serving: next, rotation: Some(rotation) });
            }
            (Some(Rotation::Switched { .. }), _) if facts.is_served => None,
            (None, Some(issued)) if *issued != serving => announce(issued.clone()),
            (None, None) if is_due => announce(make()?),
            (rotation, _) => rotation,
        };
        Ok(Self { serving, rotation })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn certificate(name: &str, renew_at: Option<u64>) -> Certificate {
        Certificate { chain: name.into(), key: String::new(), authority: name.into(), host: "h".into(), renew_at }
    }

    const QUIET: Facts<'static> = Facts {
        now: 10,
        host: "h",
        issued: None,
        is_trusted: false,
        is_served: false,
        patience: Duration::from_secs(50),
    };

    fn step(keyring: &mut Keyring, facts: Facts<'_>) -> String {
        *keyring = keyring.advanced(facts, || Ok::<_, ()>(certificate("b", Some(1000)))).unwrap();
        format!("{} under {}", keyring.serving.chain, keyring.bundle().trim().replace('\n', "+"))
    }

    #[test]
    fn each_step_waits_for_the_one_before_to_have_reached_everyone() {
        let (keyring, due) = (&mut Keyring::new(certificate("a", Some(20))), Facts { now: 20, ..QUIET });
        assert_eq!(step(keyring, QUIET), "a under a");
        assert_eq!([step(keyring, due), step(keyring, Facts { is_served: true, ..due })], ["a under a+b"; 2]);
        let trusted = Facts { is_trusted: true, ..due };
        assert_eq!([step(keyring, trusted), step(keyring, trusted)], ["b under a+b"; 2]);
        assert!(keyring.covers(&certificate("a", None).id()));
        assert_eq!(step(keyring, Facts { is_served: true, ..due }), "b under b");
    }

    #[test]
    fn a_new_name_or_an_issued_certificate_starts_a_rotation_and_one_stuck_webhook_does_not_stop_it() {
        let fresh = || Keyring::new(certificate("a", Some(1000)));
        assert_eq!(step(&mut fresh(), Facts { host: "other", ..QUIET }), "a under a+b");
        let (keyring, issued) = (&mut fresh(), certificate("c", None));
        assert_eq!(step(keyring, Facts { issued: Some(&issued), ..QUIET }), "a under a+c");
        assert_eq!(step(keyring, Facts { issued: Some(&issued), now: 61, ..QUIET }), "c under a+c");
    }
}
