//! The operator's caps on each namespace's NamespacedControllers, and which of those fit.

use std::collections::BTreeMap;

use pintle_core::{
    AllowedHosts, HostPattern,
    manifest::{Flaw, Spec},
    status::{Problem, reason},
    units::{self, format_quantity},
};
use serde::Deserialize;
use serde_json::{Map, Value};

/// What the controllers of one namespace may have together.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map")]
pub struct Caps {
    pub controllers: u32,
    pub workers: u32,
    #[serde(with = "units::quantity")]
    pub memory: u64,
    #[serde(with = "units::quantity")]
    pub cache_bytes: u64,
    pub writes_per_minute: u32,
    /// Of each one.
    #[serde(with = "units::quantity")]
    pub component_size: u64,
    pub allowed_hosts: AllowedHosts,
}

impl Default for Caps {
    fn default() -> Self {
        Self {
            controllers: 4,
            workers: 16,
            memory: 1280 << 20,
            cache_bytes: 64 << 20,
            writes_per_minute: 1200,
            component_size: 32 << 20,
            allowed_hosts: AllowedHosts::default(),
        }
    }
}

/// The file of `--tenants`.
#[derive(Clone, Debug, Default)]
pub struct Tenants {
    usual: Caps,
    by_namespace: BTreeMap<String, Caps>,
}

impl Tenants {
    pub fn parse(document: &Value) -> Result<Self, Flaw> {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "a map with caps and namespaces")]
        struct Fields {
            caps: Map<String, Value>,
            namespaces: BTreeMap<String, Map<String, Value>>,
        }

        let Fields { caps: usual, namespaces } = Flaw::unless_shaped(document)?;
        let with = |own: Map<String, Value>| Caps::parse(&usual.clone().into_iter().chain(own).collect());
        let of_namespace = |(name, own): (String, _)| match with(own) {
            Ok(caps) => Ok((name, caps)),
            Err(flaw) => Err(flaw.within(format_args!("namespaces.{name}"))),
        };
        Ok(Self {
            usual: with(Map::new()).map_err(|flaw| flaw.within("caps"))?,
            by_namespace: namespaces.into_iter().map(of_namespace).collect::<Result<_, _>>()?,
        })
    }

    pub fn caps(&self, namespace: &str) -> &Caps {
        self.by_namespace.get(namespace).unwrap_or(&self.usual)
    }
}

/// One NamespacedController.
pub struct Applicant<'a> {
    /// The version that runs, or that it would fall back to.
    pub current: Option<&'a Spec>,
    pub wanted: Option<&'a Spec>,
}

/// Why each of an applicant's versions does not fit, if it does not.
#[derive(Debug)]
pub struct Admission {
    pub current: Result<(), Problem>,
    pub wanted: Result<(), Problem>,
}

/// The capped sums, by their names in the file.
const SUMS: [&str; 4] = ["controllers", "workers", "memory", "writesPerMinute"];
type Usage = [u64; SUMS.len()];

impl Caps {
    fn parse(fields: &Value) -> Result<Self, Flaw> {
        let caps: Self = Flaw::unless_shaped(fields)?;
        for (index, entry) in caps.allowed_hosts.0.iter().enumerate() {
            HostPattern::parse(entry).map_err(|cause| Flaw::new(format_args!("allowedHosts[{index}]"), cause))?;
        }
        Ok(caps)
    }

    /// For a controller that sets no `limits.writesPerMinute`.
    pub fn share_of_writes(&self) -> u32 {
        (self.writes_per_minute / self.controllers.max(1)).max(1)
    }

    /// The applicants come oldest first. What runs is counted before what is wanted, so that no edit of one
    /// controller stops another. One that is between two versions counts as the larger.
    pub fn admit(&self, applicants: &[Applicant<'_>]) -> Vec<Admission> {
        let (mut total, mut shares) = (Usage::default(), vec![Usage::default(); applicants.len()]);
        let mut reserve = |index: usize, spec: Option<&Spec>| {
            let Some(spec) = spec else { return Ok(()) };
            let (old, usage) = (shares[index], self.usage_of(spec));
            let new: Usage = std::array::from_fn(|sum| old[sum].max(usage[sum]));
            let sums = std::array::from_fn(|sum| total[sum] - old[sum] + new[sum]);
            self.check(spec, sums).map(|()| (total, shares[index]) = (sums, new))
        };
        let current: Vec<_> = applicants.iter().enumerate().map(|(index, it)| reserve(index, it.current)).collect();
        let both = current.into_iter().zip(applicants).enumerate();
        both.map(|(index, (current, it))| Admission { current, wanted: reserve(index, it.wanted) }).collect()
    }

    /// Each worker has an instance, and each component one more for events. During a canary, two versions have.
    fn usage_of(&self, spec: &Spec) -> Usage {
        let (workers, versions) = (u64::from(spec.workers), if spec.canary.is_some() { 2 } else { 1 });
        let instances = (workers + spec.sources().count() as u64) * versions;
        let writes = spec.limits.writes_per_minute.unwrap_or(self.share_of_writes());
        [1, workers, instances * spec.limits.memory, writes.into()]
    }

    fn check(&self, spec: &Spec, sums: Usage) -> Result<(), Problem> {
        let caps = [self.controllers.into(), self.workers.into(), self.memory, self.writes_per_minute.into()];
        if let Some(((name, cap), sum)) = SUMS.into_iter().zip(caps).zip(sums).find(|((_, cap), sum)| sum > cap) {
            let [cap, sum] = [cap, sum].map(|it| if name == "memory" { format_quantity(it) } else { it.to_string() });
            let message = format_args!("the namespace's cap on {name} is {cap}, and this would bring it to {sum}");
            return Err(Problem::new(reason::OVER_QUOTA, message));
        }
        let Some(index) = spec.allowed_hosts.0.iter().position(|entry| !self.allowed_hosts.covers(entry)) else {
            return Ok(());
        };
        let cap = self.allowed_hosts.0.join(", ");
        let message = format_args!("spec.allowedHosts[{index}] is beyond the namespace's cap on allowedHosts: [{cap}]");
        Err(Problem::new(reason::OVER_QUOTA, message))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spec(mut fields: Value) -> Spec {
        fields["reconciler"] = json!({"oci": "a.test/b"});
        serde_json::from_value(fields).unwrap()
    }

    /// For each pair of a current and a wanted number of workers, which of the two fit in 16.
    fn fits(applicants: &[[Option<u32>; 2]]) -> Vec<[bool; 2]> {
        let specs: Vec<_> = applicants
            .iter()
            .map(|it| it.map(|it| it.map(|it| spec(json!({"workers": it, "limits": {"memory": "1Mi"}})))))
            .collect();
        let applicants: Vec<_> =
            specs.iter().map(|[a, b]| Applicant { current: a.as_ref(), wanted: b.as_ref() }).collect();
        Caps::default().admit(&applicants).iter().map(|it| [it.current.is_ok(), it.wanted.is_ok()]).collect()
    }

    #[test]
    fn an_edit_of_an_older_controller_stops_no_younger_one() {
        assert_eq!(fits(&[[Some(4), Some(12)], [Some(8), Some(8)]]), [[true, false], [true, true]]);
    }

    #[test]
    fn a_version_that_still_runs_counts_whatever_is_wanted() {
        for wanted in [Some(1), Some(17), None] {
            assert!(!fits(&[[Some(16), wanted], [None, Some(1)]])[1][1], "{wanted:?}");
        }
    }

    #[test]
    fn a_lowered_cap_stops_the_youngest_and_admits_its_fix() {
        assert_eq!(fits(&[[Some(12), Some(12)], [Some(8), Some(4)]]), [[true, true], [false, true]]);
    }

    #[test]
    fn a_refusal_names_the_cap() {
        let refusal = |count, fields| {
            let spec = spec(fields);
            let applicants: Vec<_> = (0..count).map(|_| Applicant { current: None, wanted: Some(&spec) }).collect();
            Caps::default().admit(&applicants).pop().unwrap().wanted.unwrap_err().message
        };
        for (count, fields, cause) in [
            (5, json!({"workers": 1}), "controllers is 4, and this would bring it to 5"),
            (2, json!({"workers": 9, "limits": {"memory": "1Mi"}}), "workers is 16, and this would bring it to 18"),
            (1, json!({"limits": {"memory": "512Mi"}}), "memory is 1280Mi, and this would bring it to 2560Mi"),
            (3, json!({"canary": {}}), "memory is 1280Mi"),
            (2, json!({"limits": {"writesPerMinute": 601}}), "writesPerMinute is 1200"),
            (1, json!({"allowedHosts": ["a.test"]}), "allowedHosts: []"),
        ] {
            assert!(refusal(count, fields.clone()).contains(cause), "{}", refusal(count, fields));
        }
    }

    #[test]
    fn a_namespace_has_the_usual_caps_but_for_its_own() {
        let file = json!({"caps": {"workers": 2, "memory": "1Mi"}, "namespaces": {"a": {"workers": 3}}});
        let tenants = Tenants::parse(&file).unwrap();
        assert_eq!(*tenants.caps("a"), Caps { workers: 3, memory: 1 << 20, ..Caps::default() });
        assert_eq!(tenants.caps("b").workers, 2);
        let flaw = Tenants::parse(&json!({"namespaces": {"a": {"wokers": 3}}})).unwrap_err();
        assert_eq!(flaw.to_string(), "namespaces.a.wokers: unknown field `wokers`; the nearest known one is `workers`");
    }
}
