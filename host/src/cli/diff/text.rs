//! A diff's report, for people: the verdict, then crashes and failures, then the changes.

use std::{collections::BTreeMap, hash::Hash};

use indexmap::IndexMap;
use pintle_core::Key;
use pintle_manager::debug::diff::report::{DiffReport, DiffedWrite, Disagreement, Gap, HookFinding, gap};

use crate::printable;

/// How many lines a list has without `--all`.
const LINES_SHOWN: usize = 10;

type Paragraph = Vec<String>;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// One example stands for the entries that are like it.
    Grouped,
    All,
}

impl Detail {
    /// The groups keep the order of their first entries.
    fn group<'a, T, K: Hash + Eq>(
        self,
        entries: impl IntoIterator<Item = &'a T>,
        likeness: impl Fn(&'a T) -> K,
    ) -> Vec<Vec<&'a T>> {
        if self == Self::All {
            return entries.into_iter().map(|entry| vec![entry]).collect();
        }
        let mut groups = IndexMap::<K, Vec<_>>::new();
        entries.into_iter().for_each(|entry| groups.entry(likeness(entry)).or_default().push(entry));
        groups.into_values().collect()
    }

    fn list(self, heading: String, lines: impl IntoIterator<Item = String>) -> Paragraph {
        let mut lines: Vec<_> = lines.into_iter().collect();
        if self == Self::Grouped && lines.len() > LINES_SHOWN {
            let hidden = lines.split_off(LINES_SHOWN).len();
            lines.push(format!("and {hidden} more line(s), which `pintle diff --all` lists"));
        }
        [heading].into_iter().chain(lines.iter().map(|line| format!("  {line}"))).collect()
    }
}

pub(super) fn describe(report: &DiffReport, detail: Detail) -> String {
    let (failures, other_gaps): (Vec<_>, Vec<_>) = report.gaps.iter().partition(|gap| gap.is_new_failure());
    let (new_findings, old_findings): (Vec<_>, Vec<_>) = report.hooks.iter().partition(|it| it.differs);
    let (hook_failures, new_findings): (Vec<_>, Vec<_>) = new_findings.into_iter().partition(|it| has_failed(it));

    let mut paragraphs = vec![summary(report)];
    paragraphs.extend(gaps(failures, detail));
    paragraphs.extend(hook_findings(hook_failures, detail));
    paragraphs.extend(changes(&report.changes, detail));
    paragraphs.extend(hook_findings(new_findings, detail));
    if !report.verdicts.is_empty() {
        paragraphs.push(detail.list("The predicates' verdicts differ:".into(), report.verdicts.iter().map(verdict)));
    }
    paragraphs.extend(gaps(other_gaps, detail));
    if !old_findings.is_empty() {
        let count = old_findings.len();
        let heading =
            format!("As with the running version, its webhooks would refuse, change or fail on {count} object(s):");
        paragraphs.push(detail.list(heading, old_findings.into_iter().map(hook_heading)));
    }

    let text = |lines: &Paragraph| lines.iter().map(|line| printable::line(line) + "\n").collect::<String>();
    paragraphs.iter().map(text).collect::<Vec<_>>().join("\n")
}

fn summary(report: &DiffReport) -> Paragraph {
    let new_gaps = |reason: &str| report.gaps.iter().filter(|gap| gap.differs && gap.reason == reason).count();
    let new_findings = |failed| report.hooks.iter().filter(|it| it.differs && has_failed(it) == failed).count();
    let (crashes, failures) = (new_gaps(gap::TRAPPED), new_gaps(gap::FAILED) + new_findings(true));
    let counts = [
        (crashes, "crash(es)"),
        (failures, "failure(s)"),
        (report.changes.len(), "change(s)"),
        (new_findings(false), "new result(s) of its webhooks"),
        (report.verdicts.len(), "different verdict(s)"),
        (report.gaps.iter().filter(|gap| gap.differs && !gap.is_new_failure()).count(), "gap(s) in the dry run"),
        (report.omitted, "more entries than a report holds"),
    ];
    let found: Vec<_> = counts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
    let found = found.join(", ");
    let verdict = match (crashes, failures, report.differs) {
        (1.., _, _) => format!("The candidate crashes: {found}."),
        (_, 1.., _) => format!("The candidate fails: {found}."),
        (_, _, true) => format!("The candidate differs: {found}."),
        (_, _, false) => "The candidate makes no change.".into(),
    };
    let hooked =
        if report.hooked == 0 { String::new() } else { format!(", and its webhooks on {} object(s)", report.hooked) };
    vec![verdict, format!("Ran {} key(s) in shadow{hooked}.", report.keys)]
}

fn changes(changes: &[DiffedWrite], detail: Detail) -> Vec<Paragraph> {
    let groups = detail.group(changes, |DiffedWrite { action, object, subresource, diff, .. }| {
        // Each object that would be lost is named.
        let lost = ["delete", "replace"].contains(&action.as_str()).then_some(object);
        (action, lost, &object.cluster, &object.group, &object.kind, subresource, shape(diff, object))
    });
    let paragraph = |alike: &Vec<&DiffedWrite>| {
        let DiffedWrite { action, object, subresource, key, diff, .. } = alike[0];
        let part = if subresource.is_empty() { String::new() } else { format!(" ({subresource})") };
        let cause = if key == object { String::new() } else { format!(", for {key}") };
        example(format!("{action} {object}{part}{cause}"), diff, alike.len())
    };
    groups.iter().map(paragraph).collect()
}

fn hook_findings(findings: Vec<&HookFinding>, detail: Detail) -> Vec<Paragraph> {
    let groups = detail.group(findings, |HookFinding { object, hook, request, result, message, diff, .. }| {
        (&object.group, &object.kind, hook.to_string(), request, result, message, shape(diff, object))
    });
    groups.iter().map(|alike| example(hook_heading(alike[0]), &alike[0].diff, alike.len())).collect()
}

fn example(heading: String, diff: &str, alike: usize) -> Paragraph {
    let count = (alike > 1).then(|| format!("{alike} objects alike, which `pintle diff --all` lists. One of them:"));
    count.into_iter().chain([heading]).chain(diff.lines().map(Into::into)).collect()
}

/// What two diffs of YAML must share to be alike: the changed lines, and the fields around them, which tell
/// where they are. A value that is the object's own name or namespace is left out.
fn shape<'a>(diff: &'a str, object: &Key) -> Vec<&'a str> {
    let essence = |line: &'a str| match line.split_once(": ") {
        Some((field, value)) if line.starts_with(' ') || value == object.name || value == object.namespace => field,
        _ => line,
    };
    diff.lines().filter(|line| !line.starts_with("@@")).map(essence).collect()
}

fn has_failed(finding: &HookFinding) -> bool {
    finding.result == "failed"
}

fn hook_heading(HookFinding { object, hook, request, result, message, .. }: &HookFinding) -> String {
    let colon = if message.is_empty() { "" } else { ": " };
    format!("{hook} {object}, {request}: {result}{colon}{message}")
}

fn verdict(Disagreement { object, candidate, predicate, .. }: &Disagreement) -> String {
    match candidate {
        true => format!("{object}: filtered out by {predicate} now, would pass"),
        false => format!("{object}: passes now, would be filtered out by {predicate}"),
    }
}

/// A list for each reason. New gaps come before those of both versions, and crashes before the rest.
fn gaps(gaps: Vec<&Gap>, detail: Detail) -> Vec<Paragraph> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for gap in gaps {
        by_reason.entry((!gap.differs, gap.reason != gap::TRAPPED, &gap.reason)).or_default().push(gap);
    }
    let line = |alike: Vec<&Gap>| match (&alike[0].key, &alike[0].message, alike.len()) {
        (None, message, _) => message.clone(),
        (Some(key), message, 1) => format!("{key}: {message}"),
        (Some(key), message, count) => format!("{count} keys, such as {key}: {message}"),
    };
    let paragraph = |gaps: Vec<&Gap>| {
        let heading = gap_heading(gaps[0]);
        detail.list(heading, detail.group(gaps, |gap| &gap.message).into_iter().map(line))
    };
    by_reason.into_values().map(paragraph).collect()
}

fn gap_heading(Gap { reason, differs, .. }: &Gap) -> String {
    let what = match reason.as_str() {
        gap::APPROXIMATE => "Shown only roughly",
        gap::ENQUEUED => "Enqueued, and not run",
        gap::EVENT => "Events, not sent",
        gap::FAILED => "Failures",
        gap::HTTP => "HTTP requests, not sent",
        gap::NOT_GRANTED => "Not granted",
        gap::NOT_SENT => "Requests with no dry run, not sent",
        gap::REFUSED => "Refused in a dry run",
        gap::TRAPPED => "Crashes and timeouts",
        gap::UNANSWERED => "Not answered by the server",
        gap::UNCHECKED => "Not checked by the server",
        gap::UNREAD => "Could not be read",
        gap::WITHHELD => "Withheld from the candidate",
        unknown => unknown,
    };
    let is_in_both = !differs && reason != gap::EVENT;
    format!("{what}{}:", if is_in_both { ", as with the running version" } else { "" })
}

#[cfg(test)]
mod tests {
    use pintle_core::Digest;

    use super::*;

    fn key(name: &str) -> Key {
        format!("//ConfigMap/shop/{name}").parse().unwrap()
    }

    fn update(name: &str, field: &str) -> DiffedWrite {
        let diff = format!(" data:\n-  {field}: old\n+  {field}: {name}\n");
        let (object, key, subresource, patch) = (key(name), key(name), String::new(), Default::default());
        DiffedWrite { action: "update".into(), object, subresource, key, diff, patch }
    }

    fn gap_of(name: &str, reason: &str, message: &str) -> Gap {
        Gap { key: Some(key(name)), ..Gap::new(reason, message) }
    }

    fn report(changes: Vec<DiffedWrite>, gaps: Vec<Gap>) -> DiffReport {
        let [running, candidate] = [b"old", b"new"].map(|bytes| Digest::of(bytes));
        let differs = !changes.is_empty() || gaps.iter().any(|gap| gap.differs);
        let (controller, verdicts, hooks) = ("demo".into(), vec![], vec![]);
        DiffReport {
            controller,
            running,
            candidate,
            differs,
            keys: 6,
            changes,
            verdicts,
            gaps,
            hooks,
            hooked: 0,
            omitted: 0,
        }
    }

    fn mixed() -> DiffReport {
        let gaps = vec![
            gap_of("a", gap::HTTP, "POST /hook"),
            gap_of("d", gap::FAILED, "no quota"),
            gap_of("e", gap::TRAPPED, "panicked"),
            gap_of("f", gap::TRAPPED, "panicked"),
        ];
        report(vec![update("a", "colour"), update("b", "size"), update("c", "colour")], gaps)
    }

    #[test]
    fn the_verdict_and_the_crashes_come_first_and_like_changes_are_one() {
        let expected = "\
The candidate crashes: 2 crash(es), 1 failure(s), 3 change(s), 1 gap(s) in the dry run.
Ran 6 key(s) in shadow.

Crashes and timeouts:
  2 keys, such as ConfigMap shop/e: panicked

Failures:
  ConfigMap shop/d: no quota

2 objects alike, which `pintle diff --all` lists. One of them:
update ConfigMap shop/a
 data:
-  colour: old
+  colour: a

update ConfigMap shop/b
 data:
-  size: old
+  size: b

HTTP requests, not sent:
  ConfigMap shop/a: POST /hook
";
        assert_eq!(describe(&mixed(), Detail::Grouped), expected);
    }

    #[test]
    fn all_lists_each_entry() {
        let mut report = mixed();
        report.gaps.extend((0..12).map(|n| gap_of("g", gap::ENQUEUED, &format!("key {n}"))));
        let [grouped, all] = [Detail::Grouped, Detail::All].map(|detail| describe(&report, detail));
        for entry in ["+  colour: c\n", "  ConfigMap shop/f: panicked\n", ": key 11\n"] {
            assert!(all.contains(entry) && !grouped.contains(entry), "{entry}");
        }
        assert!(grouped.contains("and 2 more line(s)") && !all.contains("--all"));
    }

    #[test]
    fn changes_to_other_values_or_places_and_deletes_are_not_grouped() {
        let change = |action: &str, name, diff: &str| DiffedWrite {
            action: action.into(),
            diff: diff.into(),
            ..update(name, "")
        };
        let changes = vec![
            change("update", "a", " limits:\n+  cpu: 1\n"),
            change("update", "b", " limits:\n+  cpu: 0\n"),
            change("update", "c", " requests:\n+  cpu: 1\n"),
            change("delete", "d", ""),
            change("delete", "e", ""),
        ];
        let report = report(changes, vec![]);
        assert_eq!(describe(&report, Detail::Grouped), describe(&report, Detail::All));
    }

    #[test]
    fn a_crash_of_both_versions_is_not_the_verdict() {
        let old = Gap { differs: false, ..gap_of("a", gap::TRAPPED, "panicked") };
        let text = describe(&report(vec![], vec![old]), Detail::Grouped);
        assert!(text.starts_with("The candidate makes no change.\n"), "{text}");
        assert!(text.contains("Crashes and timeouts, as with the running version:\n"), "{text}");
    }
}
