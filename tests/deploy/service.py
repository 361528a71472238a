"""Runs the built binary as a deployment would, and uses it as a client would."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT = 90

# What examples/definitions/approvals.xml needs, and the events that then satisfy it.
APPROVAL = {
    "definition": "approvals",
    "wdos": {
        "Context_Task": {"taskID": 42},
        "Context_Loop": {"loopCount": 1},
        "ParentList": [{"identifier": 500}, {"identifier": 501}],
        "ChildDetails": [{"identifier": 900}],
    },
}
APPROVAL_EVENTS = [("Task/Close", 42), ("Parent/Approve", 501), ("Child/Approve", 900)]


def binary():
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
    return os.environ.get("EVENTWAIT_TEST_BINARY", str(target / "release/eventwait"))


def server(name):
    assert name in os.environ, f"{name} is not set; run `scripts/test deploy`"
    return os.environ[name]


def kafka():
    return server("EVENTWAIT_TEST_KAFKA")


def redis():
    return server("EVENTWAIT_TEST_REDIS")


def new_namespace():
    return f"deploy-{uuid.uuid4().hex[:12]}"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run(*command, **options):
    """The standard output of a command that must succeed."""
    done = subprocess.run(
        command, check=False, capture_output=True, text=True, timeout=TIMEOUT, **options
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def until(what, look):
    """The first true value that `look` returns."""
    limit = time.monotonic() + TIMEOUT
    while not (found := look()):
        assert time.monotonic() < limit, f"waited in vain for {what}"
        time.sleep(0.05)
    return found


def get(url, headers=None):
    """The status and body; the status is None if nothing listens."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(urllib.request.Request(url, headers=headers or {}), timeout=10) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as answer:
        return answer.code, answer.read().decode()
    except OSError as error:
        return None, str(error)


@contextlib.contextmanager
def serving(arguments, variables, port, probe="readyz"):
    """Runs the binary with these and no other variables, from ready until it stops cleanly."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([binary(), *arguments], env=variables, stderr=log, cwd="/")

        def is_ready():
            assert process.poll() is None, f"eventwait exited with {process.returncode}"
            return get(f"http://127.0.0.1:{port}/{probe}")[0] == 200

        try:
            until("eventwait to be ready", is_ready)
            yield process
            process.terminate()
            assert process.wait(TIMEOUT) == 0
        finally:
            process.kill()
            process.wait()
            log.seek(0)
            print(log.read())


def answers_as_kafka(address):
    with contextlib.suppress(KafkaException):
        return Producer({"bootstrap.servers": address, "log_level": 0}).list_topics(None, 1).brokers


def produce(topic, records):
    producer = Producer({"bootstrap.servers": kafka()})
    for key, value in records:
        producer.produce(topic, key=key, value=json.dumps(value))
    assert producer.flush(TIMEOUT) == 0


def first_record(topic):
    consumer = Consumer({"bootstrap.servers": kafka(), "group.id": new_namespace()})
    with contextlib.closing(consumer):
        partitions = consumer.list_topics(topic, TIMEOUT).topics[topic].partitions
        consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in partitions])
        return until(f"a record on {topic}", lambda: consumer.poll(0.1))


def complete_an_activity(namespace, registration=APPROVAL, events=APPROVAL_EVENTS):
    """Registers and raises through Kafka, and checks the namespace's first completion."""
    command = {"command": "register", "activity_id": "case-1", **registration}
    produce(f"{namespace}.commands", [("case-1", command)])
    produce(f"{namespace}.events", [(key, {"match_key": match}) for key, match in events])
    completion = json.loads(first_record(f"{namespace}.completions").value())
    seen = completion["activity_id"], completion["outcome"], completion["satisfied"]
    assert seen == ("case-1", "satisfied", len(events))
