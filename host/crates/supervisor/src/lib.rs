//! Ends the host when one of its long-lived tasks panics.
//!
//! Tokio would carry on without the task, and leave a leader that holds the Lease and does nothing.

use std::{panic::AssertUnwindSafe, sync::LazyLock};

use futures::FutureExt;
use tokio::sync::watch;

/// The name of the first task that panicked.
static FAILED: LazyLock<watch::Sender<Option<&'static str>>> = LazyLock::new(watch::Sender::default);

/// Reports a panic of the task or thread that holds it.
pub struct Sentinel(pub &'static str);

impl Drop for Sentinel {
    fn drop(&mut self) {
        if std::thread::panicking() {
            FAILED.send_modify(|failed| *failed = failed.or(Some(self.0)));
        }
    }
}

/// `name` completes "the task that ...".
pub fn spawn<T>(name: &'static str, task: impl Future<Output = T> + Send + 'static) {
    tokio::spawn(async move {
        let _sentinel = Sentinel(name);
        task.await;
    });
}

/// Runs `main` until it ends, or it or a supervised task panics.
pub async fn run(main: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let main = AssertUnwindSafe(main).catch_unwind();
    let mut failed = FAILED.subscribe();
    let name = tokio::select! {
        ended = main => match ended {
            Ok(outcome) => return outcome,
            Err(_) => "follows the manifests",
        },
        Ok(name) = failed.wait_for(Option::is_some) => name.unwrap_or_default(),
    };
    anyhow::bail!("the task that {name} panicked, so this host stops")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One test, since a failure is for the rest of the process.
    #[tokio::test]
    async fn a_panic_ends_the_main_job_and_a_task_that_finishes_does_not() {
        let (finish, finished) = tokio::sync::oneshot::channel();
        spawn("finishes", async { finish.send(()) });
        run(async { Ok(finished.await?) }).await.unwrap();

        let error = run(async { panic!("on purpose") }).await.unwrap_err();
        assert!(error.to_string().contains("follows the manifests"), "{error}");

        spawn::<()>("breaks", async { panic!("on purpose") });
        let error = run(std::future::pending()).await.unwrap_err();
        assert_eq!(error.to_string(), "the task that breaks panicked, so this host stops");
    }
}
