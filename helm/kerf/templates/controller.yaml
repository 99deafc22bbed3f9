{{- if .Values.controller.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "kerf.fullname" . }}-controller
  namespace: {{ include "kerf.namespace" . | quote }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.controller.replicas }}
  selector:
    matchLabels:
      {{- include "kerf.selector" "controller" | nindent 6 }}
  template:
    metadata:
      {{- include "kerf.podMetadata" (dict "root" . "component" "controller") | nindent 6 }}
    spec:
      serviceAccountName: {{ include "kerf.fullname" . }}-controller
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
      {{- with include "kerf.imagePullSecrets" . }}{{ . | nindent 6 }}{{ end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "kerf.selector" "controller" | nindent 14 }}
      securityContext:
        {{- include "kerf.unprivileged" . | nindent 8 }}
      containers:
        - name: controller
          {{- include "kerf.image" . | nindent 10 }}
          command: [kerf-controller]
          args:
            - --driver-name={{ .Values.driverName }}
            {{- with .Values.fullnameOverride }}
            - --fullname={{ . }}
            {{- end }}
            - --namespace={{ include "kerf.namespace" . }}
            # A container that restarts then resumes its lease, and need not wait it out.
            - --identity=$(POD_NAME)
            - --webhook
            {{- if include "kerf.scalerEnabled" . }}
            - --keda-namespace={{ include "kerf.kedaNamespace" . }}
            {{- end }}
            {{- if include "kerf.readsUsage" . }}
            - --usage-token-file=/etc/kerf/usage/token
            {{- end }}
            - --read-hami={{ include "kerf.reads" (.Values.sizes).hami | default "false" }}
            - --read-kai={{ include "kerf.reads" (.Values.sizes).kai | default "false" }}
            {{- with (.Values.sizes).replacedSchedulers | default list | compact }}
            - --replaced-schedulers={{ join "," . }}
            {{- end }}
            {{- with (.Values.topology).levels }}
            - --topology-levels={{ join "," . }}
            {{- end }}
            - --consolidation={{ include "kerf.consolidationMode" . }}
            {{- range $name, $value := omit (.Values.consolidation | default dict) "mode" }}
            - --consolidation-{{ kebabcase $name }}={{ $value }}
            {{- end }}
            - --v={{ .Values.logLevel | default 0 }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            # For the pods that the controller creates.
            - {name: KERF_IMAGE, value: {{ include "kerf.imageReference" . | quote }}}
            - {name: KERF_IMAGE_PULL_POLICY, value: {{ include "kerf.imagePullPolicy" . }}}
            - {name: KERF_IMAGE_PULL_SECRETS, value: {{ include "kerf.imagePullSecretNames" . | quote }}}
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
          {{- if include "kerf.readsUsage" . }}
          volumeMounts:
            - {name: usage, mountPath: /etc/kerf/usage, readOnly: true}
      volumes:
        - name: usage
          projected:
            sources:
              # The API server refuses this audience, so a node gains none of the controller's rights.
              - serviceAccountToken: {path: token, audience: kerf.dev/usage, expirationSeconds: 3600}
          {{- end }}
{{- end }}
