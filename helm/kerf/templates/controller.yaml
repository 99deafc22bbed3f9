{{- if .Values.controller.enabled }}
{{- $certificate := include "kerf.webhookCertificate" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kerf-controller
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels:
      {{- include "kerf.selector" "controller" | nindent 6 }}
  template:
    metadata:
      {{- /* A new certificate replaces the pods, which is sooner than the kubelet would deliver it. */}}
      {{- $metadata := include "kerf.podMetadata" (dict "root" . "component" "controller") | fromYaml }}
      {{- if include "kerf.scalerEnabled" . }}
      {{- $_ := merge $metadata (dict "annotations" (dict "kerf.dev/scaler-certificate" (index (include "kerf.scalerCertificates" . | fromYaml).server "tls.crt" | sha256sum))) }}
      {{- end }}
      {{- merge $metadata (dict "annotations" (dict "kerf.dev/certificate" (index (fromYaml $certificate) "tls.crt" | sha256sum))) | toYaml | nindent 6 }}
    spec:
      serviceAccountName: kerf-controller
      nodeSelector:
        {{- toYaml (merge (dict) (.Values.controller.nodeSelector | default dict) (dict "kubernetes.io/os" "linux")) | nindent 8 }}
      {{- with .Values.controller.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.controller.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.controller.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "kerf.selector" "controller" | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          {{- include "kerf.image" . | nindent 10 }}
          command: [kerf-controller]
          args:
            - --driver-name={{ .Values.driverName }}
            - --namespace={{ .Release.Namespace }}
            # A container that restarts then resumes its lease, and need not wait it out.
            - --identity=$(POD_NAME)
            - --cert-dir=/etc/kerf/webhook
            {{- if include "kerf.scalerEnabled" . }}
            - --scaler-cert-dir=/etc/kerf/scaler
            {{- end }}
            {{- if include "kerf.readsUsage" . }}
            - --usage-token-file=/etc/kerf/usage/token
            {{- end }}
            - --read-hami={{ include "kerf.reads" (.Values.sizes).hami | default "false" }}
            - --read-kai={{ include "kerf.reads" (.Values.sizes).kai | default "false" }}
            {{- with (.Values.sizes).replacedSchedulers | default list | compact }}
            - --replaced-schedulers={{ join "," . }}
            {{- end }}
            - --consolidation={{ include "kerf.consolidationMode" . }}
            {{- range $name, $value := omit (.Values.consolidation | default dict) "mode" }}
            - --consolidation-{{ kebabcase $name }}={{ $value }}
            {{- end }}
            - --v={{ .Values.logLevel | default 0 }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            # Keeps NVIDIA's runtime, where it is the default, from injecting a driver.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
            - {name: webhook, containerPort: 9443}
            {{- if include "kerf.scalerEnabled" . }}
            - {name: scaler, containerPort: 6000}
            {{- end }}
          startupProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 3
            timeoutSeconds: 3
          {{- with .Values.controller.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: webhook, mountPath: /etc/kerf/webhook, readOnly: true}
            {{- if include "kerf.scalerEnabled" . }}
            - {name: scaler, mountPath: /etc/kerf/scaler, readOnly: true}
            {{- end }}
            {{- if include "kerf.readsUsage" . }}
            - {name: usage, mountPath: /etc/kerf/usage, readOnly: true}
            {{- end }}
      volumes:
        - name: webhook
          secret: {secretName: kerf-webhook}
        {{- if include "kerf.scalerEnabled" . }}
        - name: scaler
          secret: {secretName: kerf-scaler}
        {{- end }}
        {{- if include "kerf.readsUsage" . }}
        - name: usage
          projected:
            sources:
              # The API server refuses this audience, so a node gains none of the controller's rights.
              - serviceAccountToken: {path: token, audience: kerf.dev/usage, expirationSeconds: 3600}
        {{- end }}
{{- end }}
