{{- if (.Values.scheduler).enabled }}
{{- if semverCompare "<1.37.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf "kerf-scheduler needs Kubernetes 1.37 or later, and this is %s: upgrade the cluster, or set scheduler.enabled=false. With helm template, pass --kube-version" .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- $scheduler := .Values.scheduler }}
{{- $config := include "kerf.schedulerConfig" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "kerf.fullname" . }}-scheduler
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "kerf.fullname" . }}-scheduler
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  replicas: {{ $scheduler.replicas | default 2 | int }}
  selector:
    matchLabels:
      {{- include "kerf.selector" "scheduler" | nindent 6 }}
  template:
    metadata:
      {{- include "kerf.podMetadata" (dict "root" . "component" "scheduler" "annotations" (dict "kerf.dev/config" (sha256sum $config))) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "kerf.fullname" . }}-scheduler
      nodeSelector:
        {{- toYaml (merge (dict) ($scheduler.nodeSelector | default dict) (dict "kubernetes.io/os" "linux")) | nindent 8 }}
      {{- with $scheduler.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $scheduler.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $scheduler.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with include "kerf.imagePullSecrets" . }}{{ . | nindent 6 }}{{ end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "kerf.selector" "scheduler" | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
      securityContext:
        {{- include "kerf.unprivileged" . | nindent 8 }}
      containers:
        - name: scheduler
          {{- include "kerf.image" . | nindent 10 }}
          command: [kerf-scheduler]
          args:
            - --config=/etc/kerf/scheduler/config.yaml
            # Scrapers then show a token, and the scheduler needs no role in kube-system.
            - --authentication-skip-lookup
            - --v={{ .Values.logLevel | default 0 }}
            {{- range $gate, $on := $scheduler.featureGates }}
            - --feature-gates={{ $gate }}={{ $on }}
            {{- end }}
            {{- range $scheduler.extraArgs }}
            - {{ include "kerf.quote" . }}
            {{- end }}
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          ports:
            - {name: https, containerPort: 10259}
          startupProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 3
            timeoutSeconds: 3
          {{- with $scheduler.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/kerf/scheduler, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "kerf.fullname" . }}-scheduler}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "kerf.fullname" . }}-scheduler
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "kerf.selector" "scheduler" | nindent 6 }}
{{- end }}
