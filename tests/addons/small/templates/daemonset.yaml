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
          image: registry.k8s.io/pause:3.10  # the one tag that the node images of all versions have
{{- end }}
