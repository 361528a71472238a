# Every optional part turned on.
image:
  repository: platform/eventwait
  tag: 0.1.0-1
  pullPolicy: Always
  pullSecrets: [pull]

settings:
  namespace: cases
  http: 0.0.0.0:9090
  log_format: json
  drain_timeout: 1m 30s
  otlp_endpoint: http://collector.monitoring.svc:4318
  kafka: [kafka-1.streaming.svc:9093, kafka-2.streaming.svc:9093]
  kafka_security_protocol: sasl_ssl
  kafka_sasl_mechanism: SCRAM-SHA-512
  kafka_username: eventwait
  kafka_properties:
    client.rack: west
    fetch.max.bytes: 52428800
  partitions: 4
  shards: 4
  redis: rediss://redis.storage.svc:6379
  redis_username: eventwait
  max_wait_records: 1000000
  sources:
    - pattern: 'warehouse\..*'
      format: mapping
      events:
        - event_class: Parcel
          event_type: {pointer: /status}
          match_key: {pointer: /parcel/id}
          when: [{pointer: /depot, equals: 12000000}]
  triggers:
    - {name: withdrawn, "on": Order/Withdrawn, cancel: '"pay/" + event.match_key'}

files:
  http_read_token_file: {secret: eventwait-tokens, key: read}
  http_write_token_file: {secret: eventwait-tokens, key: write}
  kafka_password_file: {secret: kafka-user, key: password}
  kafka_ca_file: {configMap: authorities, key: ca.crt}
  kafka_cert_file: {secret: kafka-client, key: tls.crt}
  kafka_key_file: {secret: kafka-client, key: tls.key}
  kafka_key_password_file: {secret: kafka-client, key: password}
  redis_password_file: {secret: redis-user, key: password}
  redis_ca_file: {configMap: authorities, key: ca.crt}
  redis_cert_file: {secret: redis-client, key: tls.crt}
  redis_key_file: {secret: redis-client, key: tls.key}

definitions:
  files:
    delivery.xml: |
      <event-wait-activity id="1">
        <event-wait wait-on-all-events="true">
          <events>
            <event identifier="1" event-class="Parcel" event-type="Delivered">
              <event-match-attribute wdo-name="Order" name="parcelID"/>
            </event>
          </events>
        </event-wait>
      </event-wait-activity>

terminationGracePeriodSeconds: 120
service:
  port: 80
  annotations: {owner: cases}
disruptionBudget:
  maxUnavailable: 25%
spread:
  whenUnsatisfiable: DoNotSchedule

podLabels: {team: cases}
podAnnotations: {owner: cases}
nodeSelector: {kubernetes.io/os: linux}
tolerations:
  - {key: dedicated, value: workflow, effect: NoSchedule}
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 1
        preference:
          matchExpressions: [{key: pool, operator: In, values: [workflow]}]
priorityClassName: workflow
serviceAccountName: workflow
env:
  - {name: OTEL_TRACES_SAMPLER, value: always_on}
extraVolumes:
  - {name: scratch, emptyDir: {}}
extraVolumeMounts:
  - {name: scratch, mountPath: /scratch}

serviceMonitor:
  enabled: true
  interval: 15s
  labels: {release: prometheus}
prometheusRule:
  enabled: true
  labels: {release: prometheus}
networkPolicy:
  enabled: true
  from:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  egress:
    - ports: [{port: 9093}, {port: 6379}, {port: 4318}]
autoscaling:
  enabled: true
  maxReplicas: 4
  lagThreshold: 1000000
  authenticationRef: {name: kafka, kind: ClusterTriggerAuthentication}
  metadata: {version: 3.6.0}
