# Unit tests for promtool. alerts.yaml is the chart's PrometheusRule, with idleSeconds=600.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: only a claim that is known to be idle, and for long enough, fires
    interval: 1m
    input_series:
      - {series: 'kerf_claim_idle_seconds{namespace="a", claim="idle", device="gpu-0", node="n"}', values: 0+60x15 0x5}
      - {series: 'kerf_claim_idle_seconds{namespace="a", claim="bursts", device="gpu-1", node="n"}', values: 0+60x8 0+60x8}
      - {series: 'kerf_claim_allocated_ratio{namespace="a", claim="unmeasured", device="gpu-2", node="n"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: KerfClaimIdle}
      - eval_time: 15m
        alertname: KerfClaimIdle
        exp_alerts:
          - exp_labels: {severity: info, namespace: a, claim: idle, device: gpu-0, node: "n"}
            exp_annotations:
              summary: A claim holds a GPU and does no work on it.
              description: a/idle has left gpu-0 on n idle for 15m 0s.
      - {eval_time: 16m, alertname: KerfClaimIdle}

  - name: a fault that heals by itself does not fire
    interval: 1m
    input_series:
      - {series: 'kerf_gpu_healthy{node="n", gpu="0"}', values: 1 0 0 0 1x10}
      - {series: 'kerf_gpu_healthy{node="n", gpu="1"}', values: 1 0x13}
      - {series: 'kerf_plugin_unreadable_gpus{node="n"}', values: 0x14}
      - {series: 'kerf_plugin_unreadable_gpus{node="m"}', values: 2x14}
    alert_rule_test:
      - {eval_time: 3m, alertname: KerfGPUFault}
      - eval_time: 6m
        alertname: KerfGPUFault
        exp_alerts:
          - exp_labels: {severity: critical, node: "n", gpu: "1"}
            exp_annotations:
              summary: A GPU has a fault.
              description: GPU 1 of n is unhealthy. See kubectl describe gpunode n.
      - eval_time: 6m
        alertname: KerfGPUUnreadable
        exp_alerts:
          - exp_labels: {severity: critical, node: m}
            exp_annotations:
              summary: A node has GPUs that cannot be read.
              description: m cannot read 2 of its GPUs. See kubectl describe gpunode m.

  - name: Prepare fires only while it keeps failing, even across a restart
    interval: 1m
    input_series:
      - {series: 'kerf_prepare_errors_total{node="once"}', values: 0 1x30}
      - {series: 'kerf_prepare_errors_total{node="always"}', values: 0+1x6 0+1x8 8x15}
    alert_rule_test:
      - {eval_time: 3m, alertname: KerfPrepareFailing}
      - eval_time: 12m
        alertname: KerfPrepareFailing
        exp_alerts:
          - exp_labels: {severity: warning, node: always}
            exp_annotations:
              summary: A node keeps failing to prepare claims.
              description: Pods on always cannot get their GPUs. Their FailedPrepareDynamicResources Events say why.
      - {eval_time: 22m, alertname: KerfPrepareFailing}

  - name: a silent plugin fires, and no other job does
    interval: 1m
    input_series:
      - {series: 'up{job="kerf-plugin", node="down"}', values: 0x12}
      - {series: 'up{job="kerf-plugin", node="restarted"}', values: 1x9 0 0 1}
      - {series: 'up{job="other", node="down"}', values: 0x12}
    alert_rule_test:
      - eval_time: 11m
        alertname: KerfPluginUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, job: kerf-plugin, node: down}
            exp_annotations:
              summary: A plugin cannot be scraped.
              description: No other alert can fire for down. Check its kerf-plugin pod, and the scraper's token.
