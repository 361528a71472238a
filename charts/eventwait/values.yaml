# Set image.repository, settings.kafka and settings.redis. The rest is optional.

image:
  # No image is published: build deploy/Dockerfile, push it, and name it here without a tag.
  repository: ""
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:…, which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Any key of docs/settings.md, and `sources` and `triggers` as in their pages. They become the settings
# file, and a change restarts the instances. Secrets are refused here: they go under `files`.
settings:
  # Use [::]:8080 in an IPv6 cluster. The API and the console stay off until there is a token.
  http: 0.0.0.0:8080
  # kafka: [kafka.streaming.svc:9092]
  # Give Redis `maxmemory-policy noeviction` or `volatile-*`, `save 300 1`, and a volume.
  # redis: redis://redis:6379
  # Releases with the same namespace, Kafka and Redis share their work.
  # namespace: eventwait
  # kafka_properties: {client.rack: west}
  # sources:
  #   - {topics: [payments], format: cloudevents}
  # YAML reads a bare `on` as true, so quote that key.
  # triggers:
  #   - {name: withdrawn, "on": Order/Withdrawn, cancel: '"pay/" + event.match_key'}

# Passwords, tokens and TLS files, from Secrets that you create. Any setting that ends in _file can
# be listed: the chart mounts that key, and points the setting at it. Certificates may come from a
# ConfigMap instead. Helm does not see their content change, so `kubectl rollout restart` then.
files: {}
  # http_write_token_file: {secret: eventwait-tokens, key: write}
  # kafka_password_file: {secret: kafka-user, key: password}
  # kafka_ca_file: {configMap: authorities, key: ca.crt}
  # redis_cert_file: {secret: redis-client, key: tls.crt}
  # redis_key_file: {secret: redis-client, key: tls.key}

# Event-wait XML to load at start, from one of these.
definitions:
  # UTF-8 text by file name: --set-file 'definitions.files.approvals\.xml=approvals.xml'.
  # A change restarts the instances.
  files: {}
  # Or the name of your own ConfigMap, whose *.xml keys may be in any encoding. After changing it,
  # `kubectl rollout restart`.
  configMap: ""

# Unused while autoscaling is on.
replicas: 2

# From docs/performance.md: memory covers the peak in a backlog. CPU is for a light load, as 5,000
# events a second take about 400m. It has no limit, because throttling delays completions.
resources:
  requests:
    cpu: 100m
    memory: 160Mi
  limits:
    memory: 384Mi

# `eventwait rebuild` runs as a Job, which you make from a suspended CronJob: see docs/operations.md.
# Its memory grows with the number of activities that changed since Redis's snapshot.
rebuild:
  resources:
    requests:
      cpu: 500m
      memory: 256Mi
    limits:
      memory: 2Gi

# Timings only. Start-up and liveness ask /healthz, which passes while Kafka or Redis is away, as a
# restart would not help. Readiness asks /readyz.
probes:
  startup: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 60}
  readiness: {periodSeconds: 5, timeoutSeconds: 3, failureThreshold: 2}
  liveness: {periodSeconds: 20, timeoutSeconds: 5, failureThreshold: 3}

# How long a stopping instance goes on answering, so that the Service has dropped it before its port
# closes. Set 0 before Kubernetes 1.30, which cannot wait without a shell in the image.
stopDelaySeconds: 3
# By default that delay, settings.drain_timeout and 5 s more. One that would cut the drain short is
# refused.
terminationGracePeriodSeconds: null

service:
  type: ClusterIP
  port: 8080
  annotations: {}

disruptionBudget:
  enabled: true
  # A number, or a percentage such as 25%.
  maxUnavailable: 1

# Spreads the instances evenly over each of these node labels.
spread:
  topologyKeys: [kubernetes.io/hostname, topology.kubernetes.io/zone]
  # DoNotSchedule insists on it, and never uses a node that lacks one of the labels.
  whenUnsatisfiable: ScheduleAnyway

# Set these to null where the platform assigns them, as OpenShift does. Whatever they are, the
# container is not root, has a read-only file system, and has no capabilities and no API token.
runAs:
  user: 65532
  group: 65532

# These go into the pod as they are.
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
serviceAccountName: ""
# Such as OTEL_TRACES_SAMPLER. EVENTWAIT_* would override `settings` unseen and is refused, except
# for EVENTWAIT_KAFKA_PROPERTIES with valueFrom, which is how to give a secret property.
env: []
# For files from elsewhere, such as a CSI driver. Give their paths in `settings`.
extraVolumes: []
extraVolumeMounts: []

# Needs the Prometheus Operator, as does prometheusRule.
serviceMonitor:
  enabled: false
  interval: 30s
  # Those by which your Prometheus selects it.
  labels: {}

# The alerts of files/alerts.yaml. They cover every release that a Prometheus scrapes, so turn them
# on in only one.
prometheusRule:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  # The peers that may connect, besides the chart's test. List Prometheus and the API's clients.
  from: []
    # - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  # Egress rules for every broker, Redis node and Sentinel, and for the schema registry, the token
  # server and the OTLP collector. DNS is added. Without any, egress is not restricted.
  egress: []
    # - ports: [{port: 9092}, {port: 6379}]

# Scales on the lag of the events and commands groups. Needs KEDA, which connects to settings.kafka
# from its own namespace, so name the brokers in full.
autoscaling:
  enabled: false
  # Never 0: deadlines fall due without any lag to show for it.
  minReplicas: 2
  # KEDA also stops at the number of partitions.
  maxReplicas: 8
  # Unread records for each instance.
  lagThreshold: 5000
  # Your TriggerAuthentication or ClusterTriggerAuthentication, required if Kafka has TLS or SASL.
  authenticationRef: {}
    # name: kafka
    # kind: TriggerAuthentication
  # More parameters for KEDA's Kafka scaler, as text.
  metadata: {}
    # version: 3.6.0
