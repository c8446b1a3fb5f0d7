//! Each controller's series: controller-runtime's, under its names so that its dashboards work, and ours.

use std::{collections::BTreeMap, fmt, sync::Arc};

use pintle_core::{
    HookRole,
    status::{CanaryPhase, CanaryStatus, ControllerStatus, Tally},
};
use pintle_runtime::{keys::Summary, shards::Share};
use prometheus_client::{
    encoding::EncodeMetric,
    metrics::{counter::ConstCounter, gauge::ConstGauge},
};

use super::page::{Exposition, Labels, flag, gauge, labels};
use crate::{
    controller::Controller,
    plugin::{HookResult, Metrics, RouteMetrics, Series, SeriesKind},
    queue::QueueMetrics,
};

pub fn write(page: &mut Exposition, controllers: &[Arc<Controller>]) -> fmt::Result {
    let subjects: Vec<_> = controllers.iter().map(|controller| Subject::of(controller)).collect();
    let mut table = Table { page, subjects: &subjects };
    table.reconciles()?;
    table.queues()?;
    table.states()?;
    table.safeguards()?;
    table.guests()?;
    table.webhooks()?;
    table.guests_own()
}

/// One controller, as this scrape found it.
struct Subject<'a> {
    status: ControllerStatus,
    max_workers: usize,
    share: Share,
    counts: &'a Metrics,
    queue: &'a QueueMetrics,
    keys: Summary,
}

impl<'a> Subject<'a> {
    fn of(controller: &'a Controller) -> Self {
        let (status, keys) = controller.status_and_keys();
        Self {
            status,
            max_workers: controller.plugin.running().map_or(0, |version| version.spec.workers as usize),
            share: controller.plugin.ownership.share(),
            counts: &controller.plugin.metrics,
            queue: &controller.queue.metrics,
            keys,
        }
    }

    fn running_canary(&self) -> Option<&CanaryStatus> {
        self.status.canary.as_ref().filter(|canary| canary.phase == CanaryPhase::Running)
    }

    fn labels_with(&self, more: Labels) -> Labels {
        [labels([("controller", &self.status.name)]), more].concat()
    }
}

/// Writes metrics that every controller has.
struct Table<'a, 'p> {
    page: &'a mut Exposition<'p>,
    subjects: &'a [Subject<'a>],
}

impl Table<'_, '_> {
    fn several<M: EncodeMetric, I: IntoIterator<Item = (Labels, M)>>(
        &mut self,
        name: &str,
        help: &str,
        read: impl Fn(&Subject) -> I,
    ) -> fmt::Result {
        let series = self.subjects.iter().flat_map(|subject| {
            read(subject).into_iter().map(|(labels, metric)| (subject.labels_with(labels), metric))
        });
        self.page.family(name, help, series)
    }

    fn one<M: EncodeMetric>(&mut self, name: &str, help: &str, read: impl Fn(&Subject) -> M) -> fmt::Result {
        self.several(name, help, |subject| [(Labels::new(), read(subject))])
    }

    /// A queue's series has its controller's name under `name` too.
    fn of_queue<M: EncodeMetric>(&mut self, name: &str, help: &str, read: impl Fn(&Subject) -> M) -> fmt::Result {
        self.several(name, help, |subject| [(labels([("name", &subject.status.name)]), read(subject))])
    }

    /// A webhook's series has its path under `webhook`.
    fn of_webhooks<M: EncodeMetric, I: IntoIterator<Item = (Labels, M)>>(
        &mut self,
        name: &str,
        help: &str,
        read: impl Fn(HookRole, &RouteMetrics) -> I,
    ) -> fmt::Result {
        self.several(name, help, |subject| {
            let mut series = Vec::new();
            for (route, metrics) in subject.counts.hooks.metrics() {
                let path = labels([("webhook", &route.to_string())]);
                series.extend(
                    read(route.role, &metrics).into_iter().map(|(more, it)| ([path.clone(), more].concat(), it)),
                );
            }
            series
        })
    }

    fn webhooks(&mut self) -> fmt::Result {
        // As in controller-runtime, a refusal or a failure is an answer with the HTTP status 200.
        self.of_webhooks("controller_runtime_webhook_requests", "Requests to a webhook, by HTTP status.", |_, it| {
            [(labels([("code", "200")]), ConstCounter::new(it.results.iter().map(|count| count.get()).sum::<u64>()))]
        })?;
        self.of_webhooks("controller_runtime_webhook_requests_in_flight", "Those being served.", |_, it| {
            [(Labels::new(), it.in_flight.clone())]
        })?;
        self.of_webhooks("controller_runtime_webhook_latency_seconds", "How long they took.", |_, it| {
            [(Labels::new(), it.seconds.clone())]
        })?;
        self.of_webhooks("controller_runtime_webhook_panics", "Admission hooks that trapped.", |role, it| {
            (role != HookRole::Convert).then(|| (Labels::new(), it.traps.clone()))
        })?;
        self.of_webhooks("controller_runtime_conversion_webhook_panics", "Converters that trapped.", |role, it| {
            (role == HookRole::Convert).then(|| (Labels::new(), it.traps.clone()))
        })?;
        self.of_webhooks("pintle_webhook_results", "Requests to a webhook, by what its hooks made of them.", |_, it| {
            HookResult::ALL.map(|result| (labels([("result", result.name())]), it.results[result as usize].clone()))
        })
    }

    fn reconciles(&mut self) -> fmt::Result {
        self.several("controller_runtime_reconcile", "Reconciles, by how they ended.", |it| {
            let Metrics { successes, errors, requeues_after, .. } = it.counts;
            // Nothing here ends in a bare requeue, but dashboards expect the series.
            [
                ("success", successes.get()),
                ("error", errors.get()),
                ("requeue_after", requeues_after.get()),
                ("requeue", 0),
            ]
            .map(|(result, count)| (labels([("result", result)]), ConstCounter::new(count)))
        })?;
        self.one("controller_runtime_reconcile_errors", "Reconciles that failed.", |it| it.counts.errors.clone())?;
        self.one("controller_runtime_terminal_reconcile_errors", "Failures that are not retried.", |it| {
            it.counts.terminal_errors.clone()
        })?;
        self.one("controller_runtime_reconcile_panics", "Reconciles that trapped.", |it| it.counts.panics.clone())?;
        self.one("controller_runtime_reconcile_timeouts", "Reconciles that ran out of time.", |it| {
            it.counts.timeouts.clone()
        })?;
        self.one("controller_runtime_reconcile_time_seconds", "How long reconciles took.", |it| {
            it.counts.reconcile_seconds.clone()
        })?;
        self.one("controller_runtime_max_concurrent_reconciles", "The manifest's workers.", |it| {
            gauge(it.max_workers)
        })?;
        self.one("controller_runtime_active_workers", "Reconciles in flight.", |it| gauge(it.status.active))
    }

    fn queues(&mut self) -> fmt::Result {
        self.of_queue("workqueue_depth", "Keys that are due.", |it| gauge(it.keys.depth))?;
        self.of_queue("workqueue_adds", "Keys queued.", |it| ConstCounter::new(it.keys.adds))?;
        self.of_queue("workqueue_retries", "Keys queued again after a failure.", |it| it.queue.retries.clone())?;
        self.of_queue("workqueue_queue_duration_seconds", "How long due keys waited.", |it| {
            it.queue.queue_seconds.clone()
        })?;
        self.of_queue("workqueue_work_duration_seconds", "How long keys were worked on.", |it| {
            it.queue.work_seconds.clone()
        })?;
        self.of_queue("workqueue_unfinished_work_seconds", "The time so far of all work in flight.", |it| {
            ConstGauge::new(it.keys.unfinished.as_secs_f64())
        })?;
        self.of_queue("workqueue_longest_running_processor_seconds", "The time so far of the oldest.", |it| {
            ConstGauge::new(it.keys.longest.as_secs_f64())
        })
    }

    fn states(&mut self) -> fmt::Result {
        self.one("pintle_controller_ready", "1 while the wanted version runs, synced.", |it| flag(it.status.ready))?;
        self.several("pintle_controller_info", "Always 1, with the running digest and the status reason.", |it| {
            let digest = it.status.digest.map(String::from).unwrap_or_default();
            [(labels([("digest", &digest), ("reason", &it.status.reason)]), gauge(1))]
        })?;
        self.one("pintle_swaps", "Times that one version has replaced another.", |it| it.counts.swaps.clone())?;
        self.one("pintle_failing_keys", "Keys whose last reconcile failed.", |it| gauge(it.status.failing))?;
        self.one("pintle_controller_degraded", "1 while some keys have been failing for a while.", |it| {
            flag(it.status.degraded.is_some())
        })?;
        self.several("pintle_shards", "How many shards a sharded controller has.", |it| {
            (it.share.count > 1).then(|| (Labels::new(), gauge(it.share.count as usize)))
        })?;
        self.several("pintle_shards_held", "Those of them that this replica runs.", |it| {
            (it.share.count > 1).then(|| (Labels::new(), gauge(it.share.shards.len() as usize)))
        })?;
        self.one("pintle_mailbox_events", "Events that wait for the predicates.", |it| gauge(it.status.mailbox))?;
        self.one("pintle_subscriptions", "Reads that can wake a key.", |it| gauge(it.status.subscriptions))
    }

    fn safeguards(&mut self) -> fmt::Result {
        self.several("pintle_canary_steps", "Canaries started, widened, promoted and rolled back.", |it| {
            it.counts.canary_steps().map(|(step, count)| (labels([("step", step)]), count))
        })?;
        self.one("pintle_canary_percent", "The share of the keys that a canary has.", |it| {
            gauge(it.running_canary().map_or(0, |canary| canary.percent.into()))
        })?;
        self.several("pintle_canary_keys", "The keys that it has run, by how they fared.", |it| {
            let Tally { passed, failed, excused } = it.running_canary().and_then(|it| it.keys).unwrap_or_default();
            [("passed", passed), ("failed", failed), ("excused", excused)]
                .map(|(result, count)| (labels([("result", result)]), gauge(count)))
        })?;
        self.one("pintle_braked_writes", "Writes that had to wait for limits.writesPerMinute.", |it| {
            it.counts.braked_writes.clone()
        })?;
        self.one("pintle_brake_wait_seconds", "How long they waited.", |it| it.counts.brake_seconds.clone())?;
        self.one("pintle_fights", "Objects that it fights over with another writer.", |it| {
            gauge(it.status.fights.len())
        })
    }

    fn guests(&mut self) -> fmt::Result {
        self.one("pintle_guest_cpu_seconds", "CPU time of guests, and of their calls to the host.", |it| {
            it.counts.usage.cpu_seconds.clone()
        })?;
        self.one("pintle_guest_memory_bytes", "Linear memory of all instances.", |it| {
            it.counts.usage.memory_bytes.clone()
        })?;
        self.several("pintle_api_calls", "Guests' calls to API servers.", |it| {
            let calls = it.counts.api_calls().into_iter();
            calls.map(|(verb, count)| (labels([("verb", verb)]), ConstCounter::new(count)))
        })?;
        self.several("pintle_http_requests", "Guests' HTTP requests, by status or by why there was none.", |it| {
            let requests = it.counts.http_requests().into_iter();
            requests.map(|(code, count)| (labels([("code", &code)]), ConstCounter::new(count)))
        })?;
        self.several("pintle_predicate_events", "Events that each predicate has judged.", |it| {
            it.counts.verdicts().into_iter().flat_map(|(predicate, counts)| {
                [("accepted", counts.accepted), ("rejected", counts.rejected), ("failed", counts.failed)]
                    .map(|(verdict, count)| (labels([("predicate", &predicate), ("verdict", verdict)]), count))
            })
        })?;
        self.several("pintle_limit_breaches", "Times that a guest has run into a limit.", |it| {
            it.counts.usage.breaches.by_name().map(|(limit, count)| (labels([("limit", limit)]), count))
        })?;
        self.one("pintle_map_failures", "Calls of map that failed.", |it| it.counts.map_failures.clone())?;
        self.one("pintle_dropped_log_lines", "Lines of guests, and on their failures, beyond the rate limit.", |it| {
            it.counts.dropped_log_lines.clone()
        })?;
        self.one("pintle_refused_metric_samples", "Guests' samples that were malformed or beyond a limit.", |it| {
            it.counts.guest.refused.clone()
        })
    }

    /// Several plugins may use one name, and the format wants each name's series together.
    fn guests_own(&mut self) -> fmt::Result {
        const HELP: &str = "Kept by a plugin.";
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for subject in self.subjects {
            for (Series { name, kind, labels }, value) in subject.counts.guest.snapshot() {
                let labels = subject.labels_with(labels.into_iter().collect());
                families.entry((format!("pintle_plugin_{name}"), kind)).or_default().push((labels, value));
            }
        }
        families.into_iter().try_for_each(|((name, kind), series)| {
            let series = series.into_iter();
            match kind {
                SeriesKind::Counter => self.page.family(&name, HELP, series.map(|(l, v)| (l, ConstCounter::new(v)))),
                SeriesKind::Gauge => self.page.family(&name, HELP, series.map(|(l, v)| (l, ConstGauge::new(v)))),
            }
        })
    }
}
