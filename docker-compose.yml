# Kafka, Redis and eventwait on one machine, for development. See docs/deployment.md.
name: eventwait

services:
  eventwait:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    command: [serve, --definitions, /etc/eventwait/definitions]
    environment:
      EVENTWAIT_KAFKA: kafka:19092
      EVENTWAIT_REDIS: redis://redis:6379
      EVENTWAIT_HTTP: 0.0.0.0:8080
      EVENTWAIT_HTTP_WRITE_TOKEN: &token ${EVENTWAIT_TOKEN:-for-local-use-only}
      # For the commands that `docker compose exec` runs.
      EVENTWAIT_TOKEN: *token
    volumes:
      - ./examples/definitions:/etc/eventwait/definitions:ro
    ports:
      # Each instance gets a free port, which `docker compose port eventwait 8080` prints.
      - 127.0.0.1::8080
    depends_on:
      kafka:
        condition: service_healthy
      redis:
        condition: service_healthy
    healthcheck:
      test: [CMD, /usr/local/bin/eventwait, ready]
      interval: 5s
      timeout: 5s
      start_period: 60s
    # More than `drain_timeout`.
    stop_grace_period: 30s
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.1.2
    environment:
      CLUSTER_ID: ZXZlbnR3YWl0LWxvY2FsAA
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_LISTENERS: HOST://0.0.0.0:9092,CONTAINERS://0.0.0.0:19092,CONTROLLER://0.0.0.0:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092,CONTROLLER://kafka:19093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # An early producer would otherwise make the topics before eventwait does, with one partition.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes:
      # It has the waiting activities, in the compacted topic eventwait.state that eventwait creates.
      - kafka:/var/lib/kafka/data
    ports:
      - 127.0.0.1:9092:9092
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      # Each check starts a Java process.
      interval: 15s
      timeout: 15s
      start_period: 60s
    # A lone broker that is killed can leave a transaction hanging.
    stop_grace_period: 60s
    restart: unless-stopped

  redis:
    image: redis:7.4.2-alpine
    # Redis is a copy of the topic eventwait.state. Snapshots only make restoring it quicker.
    command:
      [redis-server, --save, "300", "1", --maxmemory, 1gb, --maxmemory-policy, noeviction]
    volumes:
      - redis:/data
    ports:
      - 127.0.0.1:6379:6379
    healthcheck:
      # With -e it fails while Redis is still loading its file.
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      timeout: 5s
      start_period: 30s
    restart: unless-stopped

volumes:
  kafka:
  redis:
