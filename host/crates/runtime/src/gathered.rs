//! The metrics that guests keep by themselves: which of them may be served, and their text in OpenMetrics.
//!
//! Prometheus drops a whole scrape for one bad line, so nothing here trusts a guest.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
};

/// For one instance.
const MAX_SAMPLES: usize = 10_000;
const MAX_LABELS: usize = 32;
/// Of a sample's name and labels together, and of a family's help.
const MAX_BYTES: usize = 4 << 10;
/// The host's own families start with these.
const RESERVED: [&str; 6] =
    ["pintle_", "process_", "controller_runtime_", "workqueue_", "rest_client_", "leader_election_"];

pub struct MetricFamily {
    pub name: String,
    pub help: String,
    /// Its type, in OpenMetrics.
    pub kind: String,
    pub samples: Vec<Sample>,
}

pub struct Sample {
    pub name: String,
    pub labels: Vec<(String, String)>,
    pub value: f64,
}

/// Keeps the families that may be served, and tells how many samples the others had.
pub fn keep_valid(families: &mut Vec<MetricFamily>) -> usize {
    let (mut kept, mut refused) = (0, 0);
    families.retain(|family| {
        let is_kept = family.is_valid() && (1..=MAX_SAMPLES - kept).contains(&family.samples.len());
        *(if is_kept { &mut kept } else { &mut refused }) += family.samples.len();
        is_kept
    });
    refused
}

impl MetricFamily {
    fn is_valid(&self) -> bool {
        let suffixes: &[&str] = match self.kind.as_str() {
            "counter" => &["_total"],
            "gauge" | "unknown" => &[""],
            "histogram" => &["_bucket", "_sum", "_count"],
            "summary" => &["", "_sum", "_count"],
            _ => return false,
        };
        let belongs = |sample: &Sample| sample.name.strip_prefix(&self.name).is_some_and(|it| suffixes.contains(&it));
        is_name(&self.name.replace(':', "_"))
            && !RESERVED.iter().any(|prefix| self.name.starts_with(prefix))
            && self.help.len() <= MAX_BYTES
            && self.samples.iter().all(|sample| belongs(sample) && sample.is_valid())
    }
}

impl Sample {
    fn is_valid(&self) -> bool {
        let names: BTreeSet<_> = self.labels.iter().map(|(name, _)| name).collect();
        let bytes: usize = self.labels.iter().map(|(name, value)| name.len() + value.len()).sum();
        names.len() == self.labels.len()
            && names.len() <= MAX_LABELS
            && names.iter().all(|name| is_name(name) && !name.starts_with("__") && !name.starts_with("pintle_"))
            && self.name.len() + bytes <= MAX_BYTES
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// One instance's valid families.
pub struct Gathered<'a> {
    pub controller: &'a str,
    pub instance: &'a str,
    pub families: &'a [MetricFamily],
}

/// A page has each name once, so families of one name are joined. If their types differ, it is `unknown`.
pub fn encode<'a>(page: &mut String, all: impl IntoIterator<Item = Gathered<'a>>) {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for Gathered { controller, instance, families } in all {
        families
            .iter()
            .for_each(|family| by_name.entry(&family.name).or_default().push((controller, instance, family)));
    }
    // Writing to a string cannot fail.
    for (name, parts) in by_name {
        let MetricFamily { help, kind, .. } = parts[0].2;
        let kind = if parts.iter().all(|(.., family)| family.kind == *kind) { kind } else { "unknown" };
        let _ = writeln!(page, "# HELP {name} {}\n# TYPE {name} {kind}", escaped(help));
        for (controller, instance, family) in parts {
            for Sample { name, labels, value } in &family.samples {
                let _ =
                    write!(page, r#"{name}{{pintle_controller="{}",pintle_instance="{instance}""#, escaped(controller));
                labels.iter().for_each(|(name, value)| _ = write!(page, r#",{name}="{}""#, escaped(value)));
                let _ = writeln!(page, "}} {}", value.to_string().replace("inf", "Inf"));
            }
        }
    }
}

fn escaped(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn family(name: &str, kind: &str, sample: &str, labels: &[(&str, &str)]) -> MetricFamily {
        let labels = labels.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let samples = vec![Sample { name: sample.into(), labels, value: 1.5 }];
        MetricFamily { name: name.into(), help: "Two\nlines.".into(), kind: kind.into(), samples }
    }

    #[test]
    fn a_family_that_could_spoil_the_page_or_pass_for_the_hosts_is_left_out() {
        let mut large = family("large", "gauge", "large", &[]);
        large.samples.resize_with(MAX_SAMPLES, || Sample { name: "large".into(), labels: Vec::new(), value: 0.0 });
        let mut families = vec![
            family("jobs", "counter", "jobs_total", &[("a", "b")]),
            family("jobs", "counter", "up", &[]),
            family("a b", "gauge", "a b", &[]),
            family("", "gauge", "", &[]),
            family("a", "gauge\nup 1", "a", &[]),
            family("pintle_swaps", "counter", "pintle_swaps_total", &[]),
            family("a", "gauge", "a", &[("pintle_controller", "other")]),
            family("a", "gauge", "a", &[("b", "1"), ("b", "2")]),
            family("a", "gauge", "a", &[("b", &"x".repeat(MAX_BYTES))]),
            large,
        ];
        assert_eq!(keep_valid(&mut families), 8 + MAX_SAMPLES);
        assert_eq!(Vec::from_iter(families.iter().map(|it| &it.samples[0].name)), ["jobs_total"]);
    }

    #[test]
    fn families_of_one_name_are_joined_and_their_text_is_escaped() {
        let first = [family("jobs", "counter", "jobs_total", &[("a", "\"\\\n")])];
        let (second, mut page) = ([family("jobs", "counter", "jobs_total", &[])], String::new());
        let all = [("one", &first), ("two", &second)];
        encode(&mut page, all.map(|(controller, families)| Gathered { controller, instance: "reconcile", families }));
        let expected = r#"# HELP jobs Two\nlines.
# TYPE jobs counter
jobs_total{pintle_controller="one",pintle_instance="reconcile",a="\"\\\n"} 1.5
jobs_total{pintle_controller="two",pintle_instance="reconcile"} 1.5
"#;
        assert_eq!(page, expected);
    }
}
