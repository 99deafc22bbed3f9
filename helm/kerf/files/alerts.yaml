groups:
  - name: kerf
    rules:
      # A device whose utilisation cannot be measured has no idle seconds.
      - alert: KerfClaimIdle
        expr: kerf_claim_idle_seconds > 3600
        labels:
          severity: info
        annotations:
          summary: A claim holds a GPU and does no work on it.
          description: "{{ $labels.namespace }}/{{ $labels.claim }} has left {{ $labels.device }} on {{ $labels.node }} idle for {{ $value | humanizeDuration }}."
      - alert: KerfGPUFault
        expr: kerf_gpu_healthy == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A GPU has a fault.
          description: "GPU {{ $labels.gpu }} of {{ $labels.node }} is unhealthy. See kubectl describe gpunode {{ $labels.node }}."
      - alert: KerfGPUUnreadable
        expr: kerf_plugin_unreadable_gpus > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A node has GPUs that cannot be read.
          description: "{{ $labels.node }} cannot read {{ $value }} of its GPUs. See kubectl describe gpunode {{ $labels.node }}."
      # The kubelet retries, so one failure leaves the window before this fires.
      - alert: KerfPrepareFailing
        expr: increase(kerf_prepare_errors_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A node keeps failing to prepare claims.
          description: "Pods on {{ $labels.node }} cannot get their GPUs. Their FailedPrepareDynamicResources Events say why."
      - alert: KerfPluginUnreachable
        expr: up{job="kerf-plugin"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A plugin cannot be scraped.
          description: "No other alert can fire for {{ $labels.node }}. Check its kerf-plugin pod, and the scraper's token."
  - name: kerf-faults
    rules:
      - alert: KerfFaultEvictionsHalted
        expr: kerf_fault_evictions_halted == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: So many GPUs have failed that their pods are not evicted.
          description: "Look for a cause that the GPUs share, such as a new driver. See kubectl kerf status."
