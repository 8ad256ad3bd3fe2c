{{- $daemonSet := .Values.daemonSet -}}
apiVersion: apps/v1
kind: {{ include "relay.kind" . }}
metadata:
  {{- include "relay.metadata" (list . dict) | nindent 2 }}
spec:
  {{- if and (eq .Values.autoscaling.mode "none") (not $daemonSet.enabled) }}
  replicas: {{ int .Values.replicaCount }}
  {{- end }}
  {{- if $daemonSet.enabled }}
  # The old pod holds the lock on the position file, so it must stop before the new one starts.
  updateStrategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ toJson $daemonSet.maxUnavailable }}}
  {{- else if .Values.staticMembership }}
  serviceName: {{ include "relay.name" . }}
  podManagementPolicy: Parallel
  {{- else }}
  # A new pod that cannot reach its clusters is never ready, so it never replaces a working pod.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- end }}
  minReadySeconds: 30 # long enough for a new pod to fail on a bad record or report that it is stuck
  selector:
    matchLabels:
      {{- include "relay.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "relay.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/config: {{ include "relay.restartConfig" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "relay.name" . }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ include "relay.graceSeconds" . }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch # a file destination has too many files for a recursive chown at each start
        seccompProfile: {type: RuntimeDefault}
      {{- if $daemonSet.enabled }}
        supplementalGroups: {{ toJson $daemonSet.supplementalGroups }}
      initContainers:
        # The kubelet creates a hostPath directory as root, and does not apply fsGroup to it.
        - name: chown-state
          {{- include "relay.image" . | nindent 10 }}
          command: [chown, "65532:65532", {{ include "relay.statePath" . }}]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: state, mountPath: {{ include "relay.statePath" . }}}
      {{- end }}
      containers:
        - name: relay
          {{- include "relay.image" . | nindent 10 }}
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - {name: RELAY_CONFIG, value: /etc/kafka-relay/config/relay.yaml}
            {{- if .Values.staticMembership }}
            - name: RELAY_SOURCE_INSTANCE_ID
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- end }}
            {{- if $daemonSet.enabled }}
            # It selects each file's destination partition, so it must not change with the pod.
            - name: RELAY_SOURCE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- end }}
            {{- range $name, $value := .Values.env }}
            - {name: {{ quote $name }}, value: {{ quote $value }}}
            {{- end }}
            {{- range $name, $reference := .Values.secretEnv }}
            - name: {{ quote $name }}
              valueFrom: {secretKeyRef: {{ toJson $reference }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 9308}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # A subPath mount is never updated. Secrets must rotate, but old pods must not reload during a rolling update.
          volumeMounts:
            {{- if eq .Values.onConfigChange "reload" }}
            - {name: config, mountPath: /etc/kafka-relay/config, readOnly: true}
            {{- else }}
            - {name: config, mountPath: /etc/kafka-relay/config/relay.yaml, subPath: relay.yaml, readOnly: true}
            {{- end }}
            {{- range $index, $name := .Values.secretMounts }}
            - {name: secret-{{ $index }}, mountPath: /etc/kafka-relay/secrets/{{ $name }}, readOnly: true}
            {{- end }}
            {{- range $index, $name := .Values.configMapMounts }}
            - {name: files-{{ $index }}, mountPath: /etc/kafka-relay/files/{{ $name }}, readOnly: true}
            {{- end }}
            {{- range $index, $name := .Values.volumeClaims }}
            - {name: claim-{{ $index }}, mountPath: /var/lib/kafka-relay/{{ $name }}}
            {{- end }}
            - {name: spool, mountPath: /tmp}
            {{- if $daemonSet.enabled }}
            - {name: state, mountPath: {{ include "relay.statePath" . }}}
            {{- range $index, $path := $daemonSet.logDirectories }}
            - {name: logs-{{ $index }}, mountPath: {{ quote $path }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "relay.name" . }}}
        {{- range $index, $name := .Values.secretMounts }}
        - name: secret-{{ $index }}
          secret: {secretName: {{ quote $name }}, defaultMode: 288} # 0440
        {{- end }}
        {{- range $index, $name := .Values.configMapMounts }}
        - name: files-{{ $index }}
          configMap: {name: {{ quote $name }}}
        {{- end }}
        {{- range $index, $name := .Values.volumeClaims }}
        - name: claim-{{ $index }}
          persistentVolumeClaim: {claimName: {{ quote $name }}}
        {{- end }}
        # The default file.spool_directory, where files wait for their upload to S3. file.spool_limit bounds it.
        - name: spool
          emptyDir: {}
        {{- if $daemonSet.enabled }}
        - name: state
          hostPath:
            path: {{ printf "%s/%s/%s" $daemonSet.stateDirectory .Release.Namespace (include "relay.name" .) | quote }}
            type: DirectoryOrCreate
        {{- range $index, $path := $daemonSet.logDirectories }}
        - name: logs-{{ $index }}
          hostPath: {path: {{ quote $path }}, type: DirectoryOrCreate}
        {{- end }}
        {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $name, $value := pick .Values "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- if $value }}
      {{ $name }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
