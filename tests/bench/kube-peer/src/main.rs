//! The benchmarks' work, done natively with kube's own `Controller`.
//!
//! Usage: `kube-peer WORK NAMESPACE METRICS_ADDRESS`, with the cluster in `KUBECONFIG`.

mod widgets;

use std::{
    fmt::Debug,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, bail};
use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, Resource, ResourceExt,
    runtime::{
        Controller, WatchStreamExt,
        controller::{Action, Config},
        reflector::{self, Store},
        watcher,
    },
};
use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
};

const WORKERS: u16 = 4;

static SUCCESSES: AtomicU64 = AtomicU64::new(0);

trait Watched: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static> Watched for K {}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [work, namespace, metrics] = arguments.as_slice() else { bail!("usage: kube-peer WORK NAMESPACE ADDRESS") };
    tokio::spawn(serve_metrics(TcpListener::bind(metrics).await.context("cannot serve metrics")?));
    let client = Client::try_default().await?;
    match work.as_str() {
        "read-pods" => read_pods(client).await,
        "read-widgets" => widgets::read(client, namespace).await,
        "converge" => widgets::converge(client, namespace).await,
        _ => bail!("there is no work named {work}"),
    }
    Ok(())
}

async fn read_pods(client: Client) {
    let (store, changes) = cache(Api::<Pod>::all(client));
    let tier = |pod: &Pod| Some(BuildHasherDefault::<DefaultHasher>::default().hash_one(pod.labels().get("tier")));
    let controller = Controller::for_stream(changes.predicate_filter(tier, Default::default()), store);
    run(controller, async |pod| match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
        Some("Running") => Ok(()),
        _ => Err(kube::Error::Service("every Pod of the benchmark runs".into())),
    })
    .await;
}

/// Without managedFields.
fn cache<K: Watched>(api: Api<K>) -> (Store<K>, impl Stream<Item = Result<K, watcher::Error>> + Send + 'static) {
    let (store, writer) = reflector::store();
    let events = watcher(api, watcher::Config::default()).default_backoff();
    (store, events.modify(|object| object.meta_mut().managed_fields = None).reflect(writer).touched_objects())
}

async fn run<K: Watched, F>(controller: Controller<K>, reconcile: impl Fn(Arc<K>) -> F)
where
    F: Future<Output = kube::Result<()>> + Send + 'static,
{
    let store = controller.store();
    tokio::spawn(async move { store.wait_until_ready().await.inspect(|()| eprintln!("caches synced")) });
    let counted = |object, _| {
        let reconciled = reconcile(object);
        async {
            reconciled.await?;
            SUCCESSES.fetch_add(1, Ordering::Relaxed);
            kube::Result::<_>::Ok(Action::await_change())
        }
    };
    let retry = |_, _: &_, _| Action::requeue(Duration::from_millis(5));
    let results = controller.with_config(Config::default().concurrency(WORKERS)).run(counted, retry, Arc::new(()));
    results.for_each(async |result| drop(result.inspect_err(|error| eprintln!("{error}")))).await;
}

/// The one series that the driver reads, whatever is asked.
async fn serve_metrics(listener: TcpListener) {
    while let Ok((mut connection, _)) = listener.accept().await {
        let count = SUCCESSES.load(Ordering::Relaxed);
        let page = format!("HTTP/1.0 200 OK\r\n\r\ncontroller_runtime_reconcile_total{{result=\"success\"}} {count}\n");
        if connection.read(&mut [0; 1024]).await.is_ok() {
            drop(connection.write_all(page.as_bytes()).await);
        }
    }
}
