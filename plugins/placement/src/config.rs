//! The manifest's `config`: which kinds and namespaces are never placed.

use std::collections::BTreeSet;

use fleet_api::{CLUSTER_GROUP, PLACEMENT_GROUP};
use pintle_sdk::prelude::*;
use serde::Deserialize;

const SKIPPED_GROUPS: [&str; 7] = [
    "fleet.azure.com",
    PLACEMENT_GROUP,
    CLUSTER_GROUP,
    "pintle.dev",
    "events.k8s.io",
    "coordination.k8s.io",
    "metrics.k8s.io",
];
const SKIPPED_CORE_KINDS: [&str; 3] = ["Pod", "Node", "Event"];

#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub struct Config {
    /// `None`: all that are not skipped.
    allowed: Option<Vec<Kind>>,
    skipped: Vec<Kind>,
    skipped_namespaces: BTreeSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(rename = "skippedAPIs")]
    skipped_apis: Entries,
    #[serde(rename = "allowedAPIs")]
    allowed_apis: Entries,
    #[serde(rename = "skippedNamespaces")]
    skipped_namespaces: Entries,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string of entries split on `;`, or a list of strings")]
enum Entries {
    Text(String),
    List(Vec<String>),
}

impl Default for Entries {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

impl Entries {
    fn split(&self, separators: &'static [char]) -> impl Iterator<Item = &str> {
        let texts = match self {
            Self::Text(text) => std::slice::from_ref(text),
            Self::List(texts) => texts,
        };
        texts.iter().flat_map(move |text| text.split(separators)).map(str::trim).filter(|entry| !entry.is_empty())
    }

    fn patterns(&self, field: &str) -> Result<Vec<Kind>, String> {
        let mut patterns = Vec::new();
        for entry in self.split(&[';']) {
            patterns.extend(parse_entry(entry).ok_or_else(|| {
                format!("{field} has {entry:?}: write GROUP, GROUP/VERSION, GROUP/VERSION/Kind,Kind or v1/Kind,Kind")
            })?);
        }
        Ok(patterns)
    }
}

fn parse_entry(entry: &str) -> Option<Vec<Kind>> {
    let (group, version, kinds) = match *entry.split('/').collect::<Vec<_>>() {
        ["v1"] => ("", "v1", None),
        ["v1", kinds] => ("", "v1", Some(kinds)),
        [group] => (group, "", None),
        [group, version] if !version.is_empty() => (group, version, None),
        [group, version, kinds] if !version.is_empty() => (group, version, Some(kinds)),
        _ => return None,
    };
    let is_name = |name: &str| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'));
    let is_kind = |kind: &str| kind.starts_with(char::is_uppercase) && kind.chars().all(char::is_alphanumeric);
    if !is_name(group) || !is_name(version) {
        return None;
    }
    let Some(kinds) = kinds else { return Some(vec![Kind::new(group, version, "*")]) };
    kinds.split(',').map(str::trim).map(|kind| is_kind(kind).then(|| Kind::new(group, version, kind))).collect()
}

impl TryFrom<Written> for Config {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let allowed = written.allowed_apis.patterns("allowedAPIs")?;
        let mut skipped = written.skipped_apis.patterns("skippedAPIs")?;
        if !allowed.is_empty() && !skipped.is_empty() {
            return Err("give skippedAPIs or allowedAPIs, not both".into());
        }
        skipped.extend(SKIPPED_GROUPS.map(|group| Kind::new(group, "", "*")));
        skipped.extend(SKIPPED_CORE_KINDS.map(|kind| Kind::new("", "", kind)));
        if let Some(futile) = allowed.iter().find(|kind| skipped.iter().any(|skip| skip.matches(kind))) {
            return Err(format!("allowedAPIs has {futile}, which is always skipped"));
        }
        Ok(Self {
            allowed: (!allowed.is_empty()).then_some(allowed),
            skipped,
            skipped_namespaces: written.skipped_namespaces.split(&[';', ',']).map(Into::into).collect(),
        })
    }
}

impl Config {
    pub fn watched_kinds(&self) -> EveryKind {
        let kinds = EveryKind::new().skip(self.skipped.clone());
        self.allowed.iter().fold(kinds, |kinds, allowed| kinds.allow(allowed.clone()))
    }

    /// Whether objects may be placed in this version of this kind.
    pub fn admits(&self, kind: &Kind) -> bool {
        let any_covers = |patterns: &Vec<Kind>| patterns.iter().any(|pattern| pattern.matches(kind));
        self.allowed.as_ref().is_none_or(any_covers) && !any_covers(&self.skipped)
    }

    /// Whether some kind of this group may be admitted, when its kinds are not known.
    pub fn admits_some_of(&self, group: &str) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed.iter().any(|pattern| pattern.group == group))
            && !self.skipped.iter().any(|pattern| pattern.group == group && pattern.kind == "*")
    }

    pub fn reserves(&self, namespace: &str) -> bool {
        namespace == "default"
            || namespace.starts_with("kube-")
            || namespace.starts_with("fleet-")
            || self.skipped_namespaces.contains(namespace)
    }
}

#[cfg(test)]
mod tests {
    use pintle_sdk::serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn the_lists_admit_what_their_entries_say() {
        let skip = |entries: &str| json!({ "skippedAPIs": entries });
        let allow = |entries: &str| json!({ "allowedAPIs": entries });
        for (config, api_version, kind, admitted) in [
            (json!({}), "v1", "ConfigMap", true),
            (json!({}), "v1", "Pod", false),
            (json!({}), "v1", "Node", false),
            (json!({}), "v1", "Event", false),
            (json!({}), "example.com/v1", "Pod", true),
            (json!({}), "coordination.k8s.io/v1", "Lease", false),
            (json!({}), "pintle.dev/v1alpha1", "Controller", false),
            (skip("apps"), "apps/v1", "Deployment", false),
            (skip("apps"), "v1", "Pod", false),
            (skip("apps"), "batch/v1", "Job", true),
            (skip("autoscaling/v2"), "autoscaling/v2", "HorizontalPodAutoscaler", false),
            (skip("autoscaling/v2"), "autoscaling/v1", "HorizontalPodAutoscaler", true),
            (skip("batch; apps/v1/DaemonSet, Deployment;"), "apps/v1", "Deployment", false),
            (skip("batch; apps/v1/DaemonSet, Deployment;"), "apps/v1", "StatefulSet", true),
            (skip("v1/Secret,Service"), "v1", "Service", false),
            (json!({"skippedAPIs": ["batch", "v1/Secret"]}), "v1", "Secret", false),
            (allow("v1/Namespace,ConfigMap"), "v1", "ConfigMap", true),
            (allow("v1/Namespace,ConfigMap"), "v1", "Secret", false),
            (allow("v1"), "v1", "Secret", true),
            (allow("v1"), "v1", "Pod", false),
        ] {
            let parsed: Config = from_value(config.clone()).unwrap();
            assert_eq!(parsed.admits(&Kind::from_api_version(api_version, kind)), admitted, "{config} {kind}");
        }
    }

    #[test]
    fn a_bad_config_is_refused_with_its_cause() {
        let refusal = |config: Value| from_value::<Config>(config).err().expect("a refusal").to_string();
        assert!(refusal(json!({"skippedAPIs": "apps", "allowedAPIs": "batch"})).contains("not both"));
        assert!(refusal(json!({"allowedAPIs": "v1/Pod"})).contains("Pod, which is always skipped"));
        assert!(refusal(json!({"skippedApis": "apps"})).contains("skippedAPIs"));
        for entry in ["apps/Deployment", "Secret", "v1/secrets", "apps/", "apps/v1/", "a/b/C/d", "apps,batch"] {
            assert!(refusal(json!({ "skippedAPIs": entry })).contains(&format!("{entry:?}")), "{entry}");
        }
    }

    #[test]
    fn random_lists_admit_what_they_name_and_damaged_ones_are_read_or_refused() {
        let mut kinds = Vec::new();
        for (group, version) in [("", "v1"), ("apps", "v1"), ("apps", "v2"), ("x.apps", "v1")] {
            kinds.extend(["A", "AB", "B"].map(|kind| Kind::new(group, version, kind)));
        }
        let mut refused = 0;
        for mut random in (0..2000).map(fastrand::Rng::with_seed) {
            let (mut entries, mut named) = (Vec::new(), Vec::new());
            for _ in 0..random.usize(1..4) {
                let one = random.choice(&kinds).unwrap();
                let api_version = one.api_version();
                let of_version = kinds.iter().filter(|kind| kind.api_version() == api_version);
                let (entry, covered): (_, Vec<_>) = match random.u8(..3) {
                    0 if !one.group.is_empty() => {
                        (one.group.clone(), kinds.iter().filter(|kind| kind.group == one.group).collect())
                    }
                    1 => (api_version.clone(), of_version.collect()),
                    _ => {
                        let some: Vec<_> = of_version.filter(|kind| *kind == one || random.bool()).collect();
                        let names: Vec<_> = some.iter().map(|kind| kind.kind.as_str()).collect();
                        (format!("{api_version}/{}", names.join([",", ", "][random.usize(..2)])), some)
                    }
                };
                entries.push(entry);
                named.extend(covered);
            }
            let mut text = entries.join([";", " ; ", ";;"][random.usize(..3)]);
            for (field, admits_named) in [("allowedAPIs", true), ("skippedAPIs", false)] {
                let config: Config = from_value(json!({ field: text })).expect(&text);
                for kind in &kinds {
                    assert_eq!(config.admits(kind), named.contains(&kind) == admits_named, "{field} {text} {kind:?}");
                }
            }

            text.insert(random.usize(..=text.len()), random.choice("/,; *é\0".chars().collect::<Vec<_>>()).unwrap());
            if let Err(refusal) = from_value::<Config>(json!({ "skippedAPIs": text })) {
                assert!(refusal.to_string().starts_with("skippedAPIs has "), "{text}: {refusal}");
                refused += 1;
            }
        }
        assert!((500..1900).contains(&refused), "{refused} were refused");
    }
}
