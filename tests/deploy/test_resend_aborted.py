"""The manual's way out of a hanging transaction, from the point at which it is aborted."""

import contextlib
import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

import service
from service import ROOT, TIMEOUT


def message(name):
    return name.encode(), f"of {name}".encode(), [("ce_id", name.encode()), ("outcome", b"any")]


def committed(topic):
    """Every committed message of both partitions, sorted."""
    settings = {"bootstrap.servers": service.kafka(), "enable.partition.eof": True}
    with contextlib.closing(Consumer({**settings, "group.id": topic})) as consumer:
        found = []
        for partition in 0, 1:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
            while not (record := consumer.poll(TIMEOUT)).error():
                found.append((record.key(), record.value(), record.headers()))
        return sorted(found)


def test_only_messages_without_a_committed_copy_are_sent_and_only_once(namespace):
    topic, brokers = f"{namespace}.completions", {"bootstrap.servers": service.kafka()}
    admin = AdminClient(brokers)
    admin.create_topics([NewTopic(topic, 2)])[topic].result(TIMEOUT)
    producer = Producer({**brokers, "transactional.id": namespace})
    producer.init_transactions(TIMEOUT)
    for partition, names, end in [
        (0, ["before"], producer.commit_transaction),
        (0, ["lost", "repeated", "moved"], producer.abort_transaction),
        (0, ["lost"], producer.abort_transaction),
        (0, ["repeated", "after"], producer.commit_transaction),
        (1, ["moved"], producer.commit_transaction),
    ]:
        producer.begin_transaction()
        for key, value, headers in map(message, names):
            producer.produce(topic, value, key, partition, headers=headers)
        assert producer.flush(TIMEOUT) == 0
        end(TIMEOUT)
    script = [sys.executable, ROOT / "deploy/resend-aborted.py", "--topic", topic]
    script += ["--bootstrap-server", service.kafka(), "--partition", "0", "--start-offset", "2"]

    assert service.run(*script).endswith(": lost\n1 had no committed copy\n")
    assert service.run(*script, "--send").endswith("1 had no committed copy, and are sent\n")
    assert service.run(*script, "--send") == "0 had no committed copy\n"

    assert committed(topic) == list(map(message, ["after", "before", "lost", "moved", "repeated"]))
