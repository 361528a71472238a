"""A Kafka and a Redis for one test, which insist on a client certificate and a password."""

import contextlib

from kubernetes import running

import service
from service import ROOT, free_port, run, server, until

USER = "eventwait"
KAFKA_PASSWORD, KEY_PASSWORD, REDIS_PASSWORD = "for-kafka", "for-the-key", "for-redis"


def make_certificates(directory):
    """ca.crt, and NAME.crt and NAME.key for the server and each client. kafka.key is encrypted."""

    def issue(name, options):
        command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.crt {options}"
        run(server("EVENTWAIT_TEST_OPENSSL"), *command.split(), cwd=directory)

    leaf = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    issue("ca", "-nodes")
    issue("server", f"{leaf} -nodes -addext subjectAltName=IP:127.0.0.1")
    issue("kafka", f"{leaf} -passout pass:{KEY_PASSWORD}")
    issue("redis", f"{leaf} -nodes")


@contextlib.contextmanager
def redis(directory):
    """Yields its URL."""
    port, log, config = free_port(), directory / "redis.log", directory / "redis.conf"
    config.write_text(f"""
        bind 127.0.0.1
        port 0
        dir {directory}
        tls-port {port}
        tls-cert-file {directory}/server.crt
        tls-key-file {directory}/server.key
        tls-ca-cert-file {directory}/ca.crt
        user default off
        user {USER} on >{REDIS_PASSWORD} ~* &* +@all
    """)
    with running(log, server("EVENTWAIT_TEST_REDIS_SERVER"), config) as runs:
        until("Redis", lambda: runs() and "Ready to accept connections" in log.read_text())
        yield f"rediss://127.0.0.1:{port}"


@contextlib.contextmanager
def kafka(directory):
    """Yields the address for SCRAM over mutual TLS, and a plain one for the test's own clients."""
    secure, plain, controller = (free_port() for _ in range(3))
    identity = directory / "server.pem"
    identity.write_text("".join((directory / f"server.{x}").read_text() for x in ("key", "crt")))
    text = (ROOT / "scripts/kafka/server.properties").read_text()
    for old, new in {
        "listeners=": f"listeners=SECURE://127.0.0.1:{secure},",
        "protocol.map=": "protocol.map=SECURE:SASL_SSL,",
        "@NODE_ID@": 0,
        "@VOTERS@": f"0@127.0.0.1:{controller}",
        "@PORT@": plain,
        "@CONTROLLER_PORT@": controller,
        "@DATA_DIR@": directory / "kafka",
        "@REPLICAS@": 1,
    }.items():
        text = text.replace(old, str(new))
    login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    properties, log = directory / "kafka.properties", directory / "kafka.log"
    properties.write_text(f"""{text}
        ssl.keystore.type=PEM
        ssl.keystore.location={identity}
        ssl.truststore.type=PEM
        ssl.truststore.location={directory}/ca.crt
        listener.name.secure.ssl.client.auth=required
        listener.name.secure.sasl.enabled.mechanisms=SCRAM-SHA-512
        listener.name.secure.scram-sha-512.sasl.jaas.config={login}
    """)
    java = [server("EVENTWAIT_TEST_JAVA"), f"@{ROOT}/scripts/kafka/jvm.args"]
    java += ["-cp", server("EVENTWAIT_TEST_KAFKA_CLASSPATH")]
    run(
        *(*java, "kafka.tools.StorageTool", "format", "--config", properties),
        "--cluster-id=ZXZlbnR3YWl0LXRlc3RzAA",
        f"--add-scram=SCRAM-SHA-512=[name={USER},password={KAFKA_PASSWORD}]",
    )
    with running(log, *java, "kafka.Kafka", properties) as runs:
        until("Kafka", lambda: runs() and service.answers_as_kafka(f"127.0.0.1:{plain}"))
        yield f"127.0.0.1:{secure}", f"127.0.0.1:{plain}"
