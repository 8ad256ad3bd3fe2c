{{/* Truncated to 52 characters, because a StatefulSet appends a hash to it in a pod label. A Service name must begin with a letter. */}}
{{- define "relay.name" -}}
{{- $name := ternary .Release.Name (printf "%s-kafka-relay" .Release.Name) (contains "relay" .Release.Name) -}}
{{- regexReplaceAll "^[0-9]" $name "relay-$0" | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "relay.selector" -}}
app.kubernetes.io/name: kafka-relay
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "relay.labels" -}}
{{ include "relay.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* The argument is a list of the root context and a dict of extra labels. */}}
{{- define "relay.metadata" -}}
{{- $root := first . -}}
name: {{ include "relay.name" $root }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "relay.labels" $root | nindent 2 }}
  {{- with last . }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end -}}

{{- define "relay.kind" -}}
{{- ternary "DaemonSet" (ternary "StatefulSet" "Deployment" .Values.staticMembership) .Values.daemonSet.enabled -}}
{{- end -}}

{{- define "relay.image" -}}
image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{/* The mount path of a DaemonSet's state directory. No name in volumeClaims can collide with it. */}}
{{- define "relay.statePath" -}}
/var/lib/kafka-relay-state
{{- end -}}

{{/* Fails unless the values suit a DaemonSet. */}}
{{- define "relay.validateDaemonSet" -}}
{{- $source := .Values.config.source -}}
{{- if not (and .Values.daemonSet.enabled $source.files) -}}
  {{- fail "daemonSet.enabled and config.source.files require each other, because only one relay can tail a node's files" -}}
{{- end -}}
{{- if or .Values.staticMembership (ne .Values.autoscaling.mode "none") -}}
  {{- fail "a DaemonSet has one pod on each node and no consumer group; remove staticMembership and autoscaling.mode" -}}
{{- end -}}
{{- if or $source.name $source.files.position_file (pick .Values.secretEnv "RELAY_SOURCE_NAME" "RELAY_SOURCE_FILES_POSITION_FILE") -}}
  {{- fail "in a DaemonSet the chart sets source.name and source.files.position_file; remove them, and move the position file with daemonSet.stateDirectory" -}}
{{- end -}}
{{- range $pattern := $source.files.paths -}}
  {{- $isMounted := false -}}
  {{- range $.Values.daemonSet.logDirectories -}}
    {{- $isMounted = or $isMounted (hasPrefix (print . "/") (clean $pattern)) -}}
  {{- end -}}
  {{- if not $isMounted -}}
    {{- fail (printf "config.source.files.paths has %s, which is in none of daemonSet.logDirectories, so it would match no file of the node" $pattern) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "relay.memoryLimit" -}}
{{- $limit := .Values.resources.limits.memory -}}
{{- $unit := get (dict "M" 1000000 "G" 1000000000 "Mi" 1048576 "Gi" 1073741824) (regexFind "[MG]i?" $limit) -}}
{{- $mebibytes := divf (mulf (regexFind "[0-9.]+" $limit) $unit .Values.memoryPercent) 104857600 | floor | int -}}
{{- if lt $mebibytes 96 -}}
  {{- fail (printf "resources.limits.memory and memoryPercent give a memory_limit of %dMiB; the minimum is 96MiB" $mebibytes) -}}
{{- end -}}
{{ $mebibytes }}MiB
{{- end -}}

{{/* Helm can parse a duration only by adding it to a date. */}}
{{- define "relay.graceSeconds" -}}
{{- $zero := toDate "2006-01-02T15:04:05Z07:00" "1970-01-01T00:00:00Z" -}}
{{- add (mustDateModify (.Values.config.drain_timeout | default "25s") $zero | unixEpoch) 10 -}}
{{- end -}}

{{/* Readers beyond the partition count would be idle. Under exactly_once, there is one reader per producer. */}}
{{- define "relay.maxReplicas" -}}
{{- $scaling := .Values.autoscaling -}}
{{- if not $scaling.partitions -}}
  {{- fail "autoscaling needs autoscaling.partitions: the total partition count of all source topics" -}}
{{- end -}}
{{- $config := .Values.config -}}
{{- $readers := $config.source.readers | default 1 -}}
{{- if eq (toString $config.guarantee | trim | lower) "exactly_once" -}}
  {{- $readers = ($config.destination | default (first (values ($config.destinations | default dict)))).producers | default "auto" -}}
  {{- if eq (toString $readers | trim | lower) "auto" -}}
    {{- $readers = 4 -}}
  {{- end -}}
{{- end -}}
{{- if contains "${env:" (cat $config.guarantee $readers) -}}
  {{- fail "autoscaling needs literal values for guarantee and producers, since the chart cannot resolve ${env:NAME}" -}}
{{- end -}}
{{- min $scaling.maxReplicas (max 1 (div $scaling.partitions $readers)) -}}
{{- end -}}

{{- define "relay.minReplicas" -}}
{{- min .Values.autoscaling.minReplicas (include "relay.maxReplicas" .) -}}
{{- end -}}

{{- define "relay.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- /* A value that is only an ${env:NAME} reference is not a secret. */ -}}
{{- $text := regexReplaceAll `:\s*["']?\$\{env:\w+\}["']?\s*([,}"]|\\n)` (toJson $config | replace `\"` `"`) "$1" -}}
{{- if regexMatch `(?i)[{,\s"]([a-z._]*[._])?(password|secret|passphrase|key\.pem|oauthbearer\.config)"?\s*:` (replace `\n` " " $text) -}}
  {{- fail "config contains a secret, which would be stored in a ConfigMap; use its _file setting with secretMounts, or secretEnv with ${env:NAME}" -}}
{{- end -}}
{{- range $key, $value := pick $config "transforms" "topics" "routes" -}}
  {{- if not (kindIs "string" $value) -}}
    {{- fail (printf "config.%s must be a string, such as a block scalar (|); Helm would turn y, no and off into booleans, and round long numbers" $key) -}}
  {{- end -}}
{{- end -}}
{{- if regexMatch `":-?[0-9]{16}` (omit $config "transforms" "topics" "routes" | toJson) -}}
  {{- fail "config has a number of 16 digits or more, which Helm rounds; put it in quotes" -}}
{{- end -}}
{{- if or $config.memory_limit (dig "http" "address" "" $config) -}}
  {{- fail "the chart sets memory_limit and http.address; remove them from config, and size the relay with resources.limits.memory" -}}
{{- end -}}
{{- if or $config.stop_at_end $config.source.until $config.source.instance_id -}}
  {{- fail "the chart runs relays that never exit and have identical settings; remove stop_at_end and source.until, and use staticMembership for source.instance_id" -}}
{{- end -}}
{{- range $name, $_ := pick .Values.secretEnv "RELAY_STOP_AT_END" "RELAY_SOURCE_UNTIL" "RELAY_SOURCE_INSTANCE_ID" "RELAY_CONFIG" -}}
  {{- fail (printf "secretEnv has %s, but the chart runs relays that never exit and all use the settings in config; remove it" $name) -}}
{{- end -}}
{{- range $name, $_ := .Values.env -}}
  {{- if hasPrefix "RELAY_" $name -}}
    {{- fail (printf "env has %s; put settings in config, where the chart can validate them, and secrets in secretEnv" $name) -}}
  {{- else if regexMatch "(?i)(SECRET(_ACCESS_KEY|_KEY)?|PASSWORD|TOKEN)$" $name -}}
    {{- fail (printf "env has %s, which anyone who can list pods could read; put it in secretEnv" $name) -}}
  {{- end -}}
{{- end -}}
{{- if or .Values.daemonSet.enabled $config.source.files -}}
  {{- include "relay.validateDaemonSet" . -}}
  {{- $_ := set $config.source.files "position_file" (print (include "relay.statePath" .) "/positions.json") -}}
{{- end -}}
{{- merge $config (dict "memory_limit" (include "relay.memoryLimit" .) "http" (dict "address" ":9308")) | toYaml -}}
{{- end -}}

{{/* The settings whose change replaces the pods. */}}
{{- define "relay.restartConfig" -}}
{{- if eq .Values.onConfigChange "reload" -}}
  {{- $config := include "relay.config" . | fromYaml -}}
  {{- $reloadable := .Files.Get "files/reloadable.yaml" | fromYaml -}}
  {{- range $reloadable.top -}}{{- $_ := unset $config . -}}{{- end -}}
  {{- range $reloadable.source -}}{{- $_ := unset $config.source . -}}{{- end -}}
  {{- range $destination := append (values ($config.destinations | default dict)) $config.destination -}}
    {{- if kindIs "map" $destination -}}
      {{- range $reloadable.destination -}}{{- $_ := unset $destination . -}}{{- end -}}
    {{- end -}}
  {{- end -}}
  {{- toYaml $config -}}
{{- else -}}
  {{- include "relay.config" . -}}
{{- end -}}
{{- end -}}
