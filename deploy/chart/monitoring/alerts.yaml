# Prometheus rules. The chart replaces SELECTOR with the labels of the release's own series.
groups:
  - name: pintle
    rules:
      - alert: PintleDown
        expr: absent(pintle_build_info{SELECTOR})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus can scrape no replica of Pintle."
      - alert: PintleNoLeader
        expr: max by (namespace, name) (leader_election_master_status{SELECTOR}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica holds the Lease {{ $labels.name }}, so only sharded controllers reconcile."
      # A canary may rightly last for hours.
      - alert: PintleControllerNotReady
        expr: |-
          min by (namespace, controller) (pintle_controller_ready{SELECTOR}) == 0
          unless on (namespace, controller) pintle_controller_info{SELECTOR, reason="Canary"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The wanted version of {{ $labels.controller }} does not run. See `pintle status {{ $labels.controller }}`."
      # A leader that has stepped down still has its old keys, so this and the backlog count only a standby's shards.
      - alert: PintleControllerDegraded
        expr: |-
          max by (namespace, controller) (
            pintle_controller_degraded{SELECTOR} unless on (namespace, pod) leader_election_master_status{SELECTOR} == 0
            or pintle_controller_degraded{SELECTOR} and on (namespace, pod, controller) pintle_shards{SELECTOR}
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Keys of {{ $labels.controller }} keep failing. See `pintle status {{ $labels.controller }}`."
      - alert: PintleCanaryRolledBack
        expr: sum by (namespace, controller) (increase(pintle_canary_steps_total{SELECTOR, step="rolled_back"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A new version of {{ $labels.controller }} failed its canary."
      - alert: PintleReconcileBacklog
        expr: |-
          max by (namespace, controller) (
            (
              min_over_time(workqueue_depth{SELECTOR}[15m])
              unless on (namespace, pod) leader_election_master_status{SELECTOR} == 0
              or min_over_time(workqueue_depth{SELECTOR}[15m]) and on (namespace, pod, controller) pintle_shards{SELECTOR}
            )
            unless on (namespace, controller) pintle_controller_info{SELECTOR, reason="Suspended"}
          ) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.controller }} does not drain."
      - alert: PintleFight
        expr: max by (namespace, controller) (pintle_fights{SELECTOR}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.controller }} and another writer keep undoing each other's changes."
      - alert: PintleWebhookFailing
        expr: sum by (namespace, controller) (rate(pintle_webhook_results_total{SELECTOR, result="failed"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A webhook of {{ $labels.controller }} crashes or times out, which can block writes to the cluster."
      - alert: PintleCacheStale
        expr: max by (namespace, group, resource) (pintle_informer_seconds_since_contact{SELECTOR}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The cache of {{ $labels.resource }} has heard nothing from the API server."
      - alert: PintleMemoryBudgetFull
        expr: max by (namespace, pod) (pintle_memory_waiting_calls{SELECTOR}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls on {{ $labels.pod }} wait for memory. Raise its limit, or --memory-budget."
