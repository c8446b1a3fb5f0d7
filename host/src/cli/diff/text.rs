//! A diff's report, for people.

use std::collections::BTreeMap;

use pintle_manager::debug::diff::report::{Change, Gap, HookFinding, Report, Verdict, gap};

use crate::cli::printable;

/// Of each sort. JSON has them all.
const GAPS_SHOWN: usize = 10;

pub(super) fn describe(report: &Report) -> String {
    let mut sections: Vec<Vec<String>> = report.changes.iter().map(change).collect();
    sections.extend(report.hooks.iter().filter(|it| it.differs).map(hook_finding));
    let old: Vec<_> = report.hooks.iter().filter(|it| !it.differs).collect();
    if !old.is_empty() {
        let heading = format!(
            "As with the running version, its webhooks would refuse, change or fail on {} object(s):",
            old.len()
        );
        let first = old.iter().take(GAPS_SHOWN).map(|it| format!("  {}", hook_finding(it)[0]));
        sections.push([heading].into_iter().chain(first).collect());
    }
    if !report.verdicts.is_empty() {
        let heading = "The predicates' verdicts differ:".into();
        sections.push([heading].into_iter().chain(report.verdicts.iter().map(verdict)).collect());
    }
    let mut by_sort = BTreeMap::<_, Vec<_>>::new();
    report.gaps.iter().for_each(|gap| by_sort.entry((!gap.differs, gap.reason.as_str())).or_default().push(gap));
    sections.extend(by_sort.values().map(|alike| gaps(alike)));
    sections.push(vec![summary(report)]);

    let paragraph = |lines: &Vec<String>| lines.iter().map(|line| printable::line(line) + "\n").collect::<String>();
    sections.iter().map(paragraph).collect::<Vec<_>>().join("\n")
}

fn change(Change { action, object, subresource, key, diff, .. }: &Change) -> Vec<String> {
    let part = if subresource.is_empty() { String::new() } else { format!(" ({subresource})") };
    let cause = if key == object { String::new() } else { format!(", for {key}") };
    [format!("{action} {object}{part}{cause}")].into_iter().chain(diff.lines().map(Into::into)).collect()
}

fn hook_finding(HookFinding { object, hook, request, result, message, diff, .. }: &HookFinding) -> Vec<String> {
    let colon = if message.is_empty() { "" } else { ": " };
    [format!("{hook} {object}, {request}: {result}{colon}{message}")]
        .into_iter()
        .chain(diff.lines().map(Into::into))
        .collect()
}

fn verdict(Verdict { object, candidate, predicate, .. }: &Verdict) -> String {
    match candidate {
        true => format!("  {object}: filtered out by {predicate} now, would pass"),
        false => format!("  {object}: passes now, would be filtered out by {predicate}"),
    }
}

fn gaps(alike: &[&Gap]) -> Vec<String> {
    let Gap { reason, differs, .. } = alike[0];
    let what = match reason.as_str() {
        gap::APPROXIMATE => "Shown only roughly",
        gap::ENQUEUED => "Enqueued, and not run",
        gap::EVENT => "Events, not sent",
        gap::FAILED => "Failed",
        gap::HTTP => "HTTP requests, not sent",
        gap::NOT_GRANTED => "Not granted",
        gap::NOT_SENT => "Requests with no dry run, not sent",
        gap::REFUSED => "Refused in a dry run",
        gap::TRAPPED => "Trapped",
        gap::UNANSWERED => "Not answered by the server",
        gap::UNCHECKED => "Not checked by the server",
        gap::UNREAD => "Could not be read",
        gap::WITHHELD => "Withheld from the candidate",
        unknown => unknown,
    };
    let is_old_news = !differs && reason != gap::EVENT;
    let mut lines = vec![format!("{what}{}:", if is_old_news { ", as with the running version" } else { "" })];
    lines.extend(alike.iter().take(GAPS_SHOWN).map(|Gap { key, message, .. }| match key {
        Some(key) => format!("  {key}: {message}"),
        None => format!("  {message}"),
    }));
    if alike.len() > GAPS_SHOWN {
        lines.push(format!("  and {} more, which -o json lists", alike.len() - GAPS_SHOWN));
    }
    lines
}

fn summary(report: &Report) -> String {
    let counts = [
        (report.changes.len(), "change(s)"),
        (report.hooks.iter().filter(|it| it.differs).count(), "new result(s) of its webhooks"),
        (report.verdicts.len(), "different verdict(s)"),
        (report.gaps.iter().filter(|gap| gap.differs).count(), "thing(s) that the shadow could not follow"),
        (report.omitted, "more entries than a report holds"),
    ];
    let found: Vec<_> = counts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
    let found = if found.is_empty() { "no change".into() } else { found.join(", ") };
    let hooked =
        if report.hooked == 0 { String::new() } else { format!(", and its webhooks on {} object(s)", report.hooked) };
    format!("Ran {} key(s) in shadow{hooked}: {found}.", report.keys)
}
