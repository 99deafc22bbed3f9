{{- $classes := dict "shared.gpu.nvidia.com" "shared" "monitor.gpu.nvidia.com" "monitor" }}
{{- if (.Values.mps).enabled }}
{{- $classes = set $classes "mps.gpu.nvidia.com" "mps" }}
{{- end }}
{{- if .Values.deviceClasses.nvidiaNames }}
{{- $classes = merge $classes (dict "gpu.nvidia.com" "gpu" "mig.nvidia.com" "mig") }}
{{- end }}
{{- range $name, $type := $classes }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ $name }}
  labels:
    {{- include "kerf.labels" $ | nindent 4 }}
spec:
  selectors:
    - cel:
        expression: device.driver == "{{ $.Values.driverName }}" && device.attributes["{{ $.Values.driverName }}"].type == "{{ $type }}"
  {{- if and (eq $type "gpu") $.Values.deviceClasses.extendedResourceName }}
  extendedResourceName: {{ $.Values.deviceClasses.extendedResourceName | quote }}
  {{- else if and (eq $type "shared") $.Values.deviceClasses.extendedResourceName }}
  extendedResourceName: "{{ $.Values.deviceClasses.extendedResourceName }}.shared"
  {{- end }}
{{- end }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: isolated.gpu.nvidia.com
  labels:
    {{- include "kerf.labels" . | nindent 4 }}
spec:
  selectors:
    - cel:
        expression: device.driver == "{{ .Values.driverName }}" && device.attributes["{{ .Values.driverName }}"].type in ["mig", "gpu"]
{{- /* The list may be null, and --set writes an empty one as [""]. */}}
{{- range $profile := .Values.deviceClasses.migProfiles | default list | compact | uniq }}
{{- /* No name may hold a plus sign, so the device plugin writes a dot. */}}
{{- $spelling := replace "+" "." $profile }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ $spelling }}.mig.nvidia.com
  labels:
    {{- include "kerf.labels" $ | nindent 4 }}
spec:
  selectors:
    - cel:
        expression: device.driver == "{{ $.Values.driverName }}" && device.attributes["{{ $.Values.driverName }}"].type == "mig" && device.attributes["{{ $.Values.driverName }}"].profile == "{{ $profile }}"
  extendedResourceName: nvidia.com/mig-{{ $spelling }}
{{- end }}
