{{- if .Values.controller.enabled }}
apiVersion: v1
kind: Secret
metadata:
  name: kerf-webhook
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- include "kerf.webhookCertificate" . | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: kerf-webhook
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "kerf.selector" "controller" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
{{- $configured := printf `config.orValue([]).exists(c, c.?opaque.?driver.orValue("") == %q)` .Values.driverName }}
{{- $mps := `requests.orValue([]).exists(r, r.?exactly.?deviceClassName.orValue("") == "mps.gpu.nvidia.com" || r.?firstAvailable.orValue([]).exists(s, s.deviceClassName == "mps.gpu.nvidia.com"))` }}
{{- $relevant := dict
  "resourceclaims" (printf "object.spec.?devices.?%s || object.spec.?devices.?%s" $configured $mps)
  "resourceclaimtemplates" (printf "object.spec.?spec.?devices.?%s || object.spec.?spec.?devices.?%s" $configured $mps)
  "deviceclasses" (printf "object.spec.?%s" $configured) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kerf
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
webhooks:
  {{- /* An absent controller must block no claim. Prepare checks the configs again. */}}
  {{- range $resource, $condition := $relevant }}
  {{- include "kerf.webhook" (dict "root" $ "group" "resource.k8s.io" "version" "v1" "resource" $resource "failurePolicy" "Ignore" "relevant" $condition) | nindent 2 }}
  {{- end }}
  {{- /* A policy does nothing without the controller, and an unchecked one could withhold every GPU. */}}
  {{- include "kerf.webhook" (dict "root" $ "group" "kerf.dev" "version" "v1alpha1" "resource" "gpupolicies" "failurePolicy" "Fail") | nindent 2 }}
{{- end }}
