{{- if not .Values.withoutPods }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}}
    spec:
      containers:
        - name: pause
          image: {{ .Values.pauseImage | default "registry.k8s.io/pause:3.10.1" | quote }}
{{- end }}
