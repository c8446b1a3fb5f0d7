//! `pintle explain`: why each controller has or has not reconciled one object.

use anyhow::bail;
use pintle_core::Key;
use pintle_manager::debug::{
    admin,
    explain::report::{ControllerExplanation, Excerpt, Explanation, HookAccount, LastCall, LastEvent, LastReconcile},
};

use super::{
    figures::{self, duration},
    remote::AdminArgs,
    status::Output,
    stdout::print,
};
use crate::printable;

/// Where the values of an account's details start.
const COLUMN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle explain deployment/web -n shop
  pintle explain ns/team-a --controller namespace
  pintle explain works.placement.kubernetes-fleet.io/shop -n member-1 --cluster hub -o json")]
pub struct Args {
    /// The object. KIND is what kubectl takes: a kind, plural or short name, perhaps with .GROUP
    #[arg(value_name = "KIND/NAME")]
    object: String,

    /// Its name, if that is not given after a slash
    #[arg(hide = true)]
    name: Option<String>,

    /// Its namespace [default: that of the kubeconfig's context, or else default]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,

    /// The cluster that it is in, by its name in a manifest's clusters [default: the host's own]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,

    /// Ask only this controller
    #[arg(long, value_name = "NAME")]
    controller: Option<String>,

    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,

    #[command(flatten)]
    admin: AdminArgs,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (kind, name) = match (args.object.split_once('/'), &args.name) {
        (Some((kind, name)), None) if !kind.is_empty() && !name.is_empty() => (kind, name),
        (None, Some(name)) => (args.object.as_str(), name.as_str()),
        _ => bail!("name one object as KIND/NAME, such as deployment/web"),
    };
    let namespace = match args.namespace {
        Some(namespace) => namespace,
        None => args.admin.default_namespace().await,
    };
    let (cluster, controller) = (args.cluster.unwrap_or_default(), args.controller.unwrap_or_default());
    let query =
        [("kind", kind), ("name", name), ("namespace", &namespace), ("cluster", &cluster), ("controller", &controller)];
    let first = args.admin.locate().await?;
    let (mut explanation, mut json): (Explanation, _) = first.connect()?.get(admin::EXPLAIN_PATH, &query).await?;
    if explanation.controllers.iter().any(|account| account.holds_shard.is_some()) {
        let others: Vec<Explanation> = first.ask_others(admin::EXPLAIN_PATH, &query).await;
        for other in others.into_iter().flat_map(|other| other.controllers).filter(|it| it.holds_shard.is_some()) {
            if let Some(account) = explanation.controllers.iter_mut().find(|account| account.name == other.name) {
                *account = join(std::mem::take(account), other);
            }
        }
        json = serde_json::to_string_pretty(&explanation)?;
    }
    print(&match args.output {
        Output::Text => describe(explanation),
        Output::Json => printable::json(&json) + "\n",
    })
}

/// Of two replicas' accounts, the one that knows the object's key speaks. Either may have keys that have read the object.
fn join(a: ControllerExplanation, b: ControllerExplanation) -> ControllerExplanation {
    let rank = |it: &ControllerExplanation| {
        let is_holder = it.holds_shard == Some(true);
        (is_holder && it.last_reconcile.is_some(), it.wakes.count > 0 && it.gate.as_deref() != Some("shard"), is_holder)
    };
    let (best, other) = if rank(&b) > rank(&a) { (b, a) } else { (a, b) };
    ControllerExplanation { wakes: best.wakes.join(other.wakes), see_also: best.see_also.join(other.see_also), ..best }
}

pub(super) fn describe(
    Explanation { cluster, group, kind, namespace, name, exists, mut controllers, .. }: Explanation,
) -> String {
    let [cluster, group, kind, namespace, name] = [cluster, group, kind, namespace, name].map(Into::into);
    let state = match exists {
        Some(true) => "exists",
        Some(false) => "does not exist",
        None => "may or may not exist: the API server did not tell the host",
    };
    let mut sections =
        vec![printable::line(&format!("{} {state}", Key { cluster, group, kind, namespace, name })) + "\n"];
    if controllers.is_empty() {
        sections.push("No controllers.\n".into());
    }
    // Those that have nothing to do with it come last.
    controllers.sort_by_key(|account| account.gate.as_deref() == Some("watch") && account.hooks.is_empty());
    sections.extend(controllers.iter().map(describe_account));
    sections.join("\n")
}

fn describe_account(account: &ControllerExplanation) -> String {
    let gate = account.gate.as_ref().map_or(String::new(), |gate| format!("stopped at {gate}: "));
    let mut text = printable::indented(&format!("{}: {gate}{}", account.name, account.message), "        ") + "\n";
    let dropped = "dropped to make room for other objects, so the lines above may lack something";
    let details = [
        ("predicate", account.predicate.as_ref().map(|_| describe_predicate(account.predicate_index))),
        ("see also", list(&account.see_also)),
        ("version", account.canary.then(|| "the canary".into())),
        ("last event", account.last_event.as_ref().map(describe_event)),
        ("last reconcile", account.last_reconcile.as_ref().map(describe_reconcile)),
        ("woken by", account.last_reconcile.as_ref().and_then(|run| run.woken_by.clone())),
        ("error", account.error.clone().filter(|error| !account.message.contains(error))),
        ("next run", account.due_in_seconds.map(|seconds| format!("in {}", duration(seconds)))),
        ("history", account.history_dropped.then(|| dropped.into())),
        ("wakes", list(&account.wakes)),
        ("subscribed to", list(&account.subscriptions)),
    ];
    for (label, value) in
        details.into_iter().chain(account.hooks.iter().map(|it| (it.hook.as_str(), Some(describe_hook(it)))))
    {
        if let Some(value) = value {
            text +=
                &format!("{:COLUMN$}{}\n", format!("    {label}"), printable::indented(&value, &" ".repeat(COLUMN)));
        }
    }
    text
}

fn describe_predicate(index: Option<usize>) -> String {
    index.map_or("part of the plugin's own code".into(), |index| format!("spec.predicates[{index}] in the manifest"))
}

fn describe_hook(HookAccount { message, last_call, .. }: &HookAccount) -> String {
    let Some(LastCall { request, result, message: why, seconds_ago }) = last_call else { return message.clone() };
    let colon = if why.is_empty() { "" } else { ": " };
    format!("{message}\nlast here: {request}, {} ago, {result}{colon}{why}", duration(*seconds_ago))
}

fn describe_event(LastEvent { event, seconds_ago, refused_by, keys_woken }: &LastEvent) -> String {
    let refusal = refused_by.as_ref().map_or(String::new(), |name| format!("refused by {name}, "));
    format!("{event}, {} ago: {refusal}woke {keys_woken} key(s)", duration(*seconds_ago))
}

fn describe_reconcile(LastReconcile { result, seconds_ago, seconds, digest, .. }: &LastReconcile) -> String {
    let digest = figures::digest(*digest);
    format!("{result}, {} ago, in {}, on {digest}", duration(*seconds_ago), duration(*seconds))
}

fn list(Excerpt { count, first }: &Excerpt) -> Option<String> {
    let rest = (*count > first.len()).then(|| format!("and {} more", count - first.len()));
    (*count > 0).then(|| first.iter().map(|item| printable::line(item)).chain(rest).collect::<Vec<_>>().join("\n"))
}
