//! `pintle logs`: one controller's log lines, from every replica.

mod stream;

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::join_all,
    stream::{FuturesUnordered, repeat},
};
use pintle_manager::debug::journal::LogsOrder;
use tracing::Level;

use self::stream::LogStream;
use super::{
    logging::LogFields,
    remote::{AdminArgs, HostLocation},
    status::Output,
    stdout::{self, note, print},
};
use crate::printable;

/// How often a follower looks for replicas that are new or back.
const SEARCH_PERIOD: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  pintle logs greeter
  pintle logs greeter -f --level debug --key shop/web    all that happens to one object, until Ctrl-C
  pintle logs greeter --level error --tail 20 -o json")]
pub struct Args {
    /// The controller
    name: String,

    /// Go on printing new lines, until Ctrl-C
    #[arg(short, long)]
    follow: bool,

    /// Only the lines about this key, as [KIND/][NAMESPACE/]NAME. Repeatable
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,

    /// The least severe level: error, warn, info, debug or trace. With --follow, the hosts raise this controller's
    /// level until the command ends [default: the hosts' own]
    #[arg(long, value_name = "LEVEL")]
    level: Option<Level>,

    /// Start with at most this many recent lines [default: all that the hosts have kept]
    #[arg(long, value_name = "COUNT")]
    tail: Option<usize>,

    /// How to print them. JSON has one object a line
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,

    #[command(flatten)]
    admin: AdminArgs,
}

pub async fn run(Args { name, follow, keys, level, tail, output, admin }: Args) -> anyhow::Result<()> {
    if !follow && level.is_some_and(|level| level > Level::INFO) {
        note("a host keeps only the lines of its own --log-level; add --follow to raise the level");
    }
    let order = LogsOrder { controller: name, keys, level: level.map(|it| it.to_string()), tail, follow, after: 0 };
    let first = admin.locate().await?;
    let peers = first.with_peers().await.inspect_err(|error| note(&format!("showing only the leader: {error:#}")));
    let hosts = peers.ok().filter(|hosts| !hosts.is_empty()).unwrap_or_else(|| vec![first.clone()]);

    let (mut streams, mut recent, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for opened in join_all(hosts.iter().map(|host| LogStream::open(host, &order))).await {
        match opened {
            Ok((stream, lines)) => {
                streams.push(stream);
                recent.extend(lines);
            }
            Err(error) => failures.push(error),
        }
    }
    if streams.is_empty() {
        return Err(failures.swap_remove(0));
    }
    // A follower tries them again, and tells of them then.
    failures.iter().filter(|_| !follow).for_each(|error| note(&format!("a replica is left out: {error:#}")));
    recent.sort_by(|a, b| a.text("ts").cmp(b.text("ts")));
    let skipped = tail.map_or(0, |tail| recent.len().saturating_sub(tail));
    recent.into_iter().skip(skipped).try_for_each(|line| print_line(line, output))?;

    match first.pod() {
        _ if !follow => Ok(()),
        None => relay(&mut streams[0], output).await?.map_or(Ok(()), Err),
        Some(_) => follow_replicas(&admin, &first, streams, &order, output).await,
    }
}

/// Takes in the replicas that start or come back, so that it lasts through a rolling update.
async fn follow_replicas(
    admin: &AdminArgs,
    first: &HostLocation,
    streams: Vec<LogStream>,
    order: &LogsOrder,
    output: Output,
) -> anyhow::Result<()> {
    let follow = async |mut stream: LogStream| {
        let cause = relay(&mut stream, output).await?.map(|error| format!("{error:#}"));
        anyhow::Ok((stream.pod, Absence { cursor: stream.cursor, cause }))
    };
    let join = async |host: HostLocation, cursor: u64| match LogStream::open(
        &host,
        &LogsOrder { after: cursor, tail: None, ..order.clone() },
    )
    .await
    {
        Ok((stream, recent)) => {
            recent.into_iter().try_for_each(|line| print_line(line, output))?;
            follow(stream).await
        }
        Err(error) => {
            let cause = Some(format!("a replica is left out for now: {error:#}"));
            Ok((host.pod().unwrap_or_default().into(), Absence { cursor, cause }))
        }
    };
    let mut searches = pin!(repeat(()).then(async |()| {
        tokio::time::sleep(SEARCH_PERIOD).await;
        match first.with_peers().await {
            Ok(hosts) => hosts,
            Err(_) => Vec::from_iter(admin.locate().await),
        }
    }));

    let mut followed: HashSet<_> = streams.iter().map(|stream| stream.pod.clone()).collect();
    let mut relays: FuturesUnordered<_> = streams.into_iter().map(|stream| follow(stream).boxed_local()).collect();
    let mut absences = HashMap::<String, Absence>::new();
    while stdout::has_reader() {
        tokio::select! {
            Some(ended) = relays.next() => {
                let (pod, absence) = ended?;
                let is_news = absences.get(&pod).is_none_or(|earlier| *earlier != absence);
                absence.cause.iter().filter(|_| is_news).for_each(|cause| note(cause));
                followed.remove(&pod);
                absences.insert(pod, absence);
            }
            Some(hosts) = searches.next() => for host in hosts {
                if let Some(pod) = host.pod().filter(|pod| followed.insert(pod.to_string())) {
                    let cursor = absences.get(pod).map_or(0, |absence| absence.cursor);
                    relays.push(join(host, cursor).boxed_local());
                }
            },
        }
    }
    Ok(())
}

/// Where a replica's lines ended, and why.
#[derive(PartialEq)]
struct Absence {
    cursor: u64,
    cause: Option<String>,
}

/// Prints a host's new lines. Gives why they ended, or nothing if it was their reader who left.
async fn relay(stream: &mut LogStream, output: Output) -> anyhow::Result<Option<anyhow::Error>> {
    while stdout::has_reader() {
        match stream.next().await {
            Ok(line) => line.map_or(Ok(()), |line| print_line(line, output))?,
            Err(error) => return Ok(Some(error)),
        }
    }
    Ok(None)
}

fn print_line(mut line: LogFields, output: Output) -> anyhow::Result<()> {
    let (time, level) = (line.take("ts"), line.take("level"));
    let text = match output {
        Output::Json => line.to_json(&time, &level),
        Output::Text => {
            line.take("controller");
            let pod = Some(line.take("pod")).filter(|pod| !pod.is_empty());
            pod.map_or(String::new(), |pod| format!("[{}] ", printable::line(&pod))) + &line.into_text(&time, &level)
        }
    };
    print(&(text + "\n"))
}
