#!/usr/bin/env python3
"""Sends again the completions or notices that `kafka-transactions.sh abort` took away.

It reads a partition from the aborted transaction's first offset, and finds the messages of which
the topic has no committed copy. See "A hanging transaction" in docs/operations.md for when that is
safe. It needs the package confluent-kafka.
"""

import argparse
import contextlib
import sys

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)

TIMEOUT = 60


def consumer(properties, isolation):
    fixed = {
        "isolation.level": isolation,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "error",
    }
    return contextlib.closing(Consumer({"group.id": "eventwait.reader", **properties, **fixed}))


def read(client, topic, starts, ends):
    """The id and record of each message from `starts` up to `ends`, which are by partition."""
    unfinished = {number for number, start in starts.items() if start < ends[number] > 0}
    client.assign([TopicPartition(topic, number, starts[number]) for number in unfinished])
    while unfinished:
        record = client.poll(TIMEOUT)
        if record is None:
            sys.exit(f"cannot read {topic} to its end; is a transaction still open on it?")
        number, error = record.partition(), record.error()
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        if record.offset() >= ends[number]:
            unfinished.discard(number)
        elif not error and (message_id := dict(record.headers() or []).get("ce_id")):
            yield message_id, record


def find_lost(properties, topic, partition, start):
    with consumer(properties, "read_uncommitted") as client:
        numbers = client.list_topics(topic, TIMEOUT).topics[topic].partitions

        def find_ends():
            each = {number: TopicPartition(topic, number) for number in numbers}
            return {n: client.get_watermark_offsets(p, TIMEOUT)[1] for n, p in each.items()}

        ends = find_ends()
        if start >= ends.get(partition, 0):
            sys.exit(f"{topic} has no offset {start} in partition {partition}")
        lost = dict(read(client, topic, {partition: start}, ends))
        # Later, so that it includes what the service has sent again meanwhile.
        ends = find_ends()
    # A copy is on another partition if the topic has been given more.
    with consumer(properties, "read_committed") as client:
        for message_id, _ in read(client, topic, dict.fromkeys(numbers, OFFSET_BEGINNING), ends):
            lost.pop(message_id, None)
    return list(lost.values())


def send(properties, records):
    producer, errors = Producer({**properties, "enable.idempotence": True}), []
    for record in records:
        producer.produce(
            record.topic(),
            partition=record.partition(),
            key=record.key(),
            value=record.value(),
            headers=record.headers(),
            on_delivery=lambda error, _: error and errors.append(error),
        )
    if producer.flush(TIMEOUT) or errors:
        sys.exit(f"not all were sent, and it is safe to run this again: {errors[:1]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bootstrap-server", required=True)
    parser.add_argument("--topic", required=True)
    parser.add_argument("--partition", required=True, type=int)
    parser.add_argument("--start-offset", required=True, type=int)
    parser.add_argument("--properties", metavar="FILE", help="librdkafka's, as NAME=VALUE lines")
    parser.add_argument("--send", action="store_true", help="send them, and not only list them")
    given = parser.parse_args()
    properties = {"bootstrap.servers": given.bootstrap_server}
    if given.properties:
        with open(given.properties) as file:
            lines = [line.strip() for line in file if "=" in line and not line.startswith("#")]
        properties |= dict(line.split("=", 1) for line in lines)

    lost = find_lost(properties, given.topic, given.partition, given.start_offset)
    for record in lost:
        print(f"offset {record.offset()}: {record.key().decode()}")
    if given.send:
        send(properties, lost)
    print(f"{len(lost)} had no committed copy{', and are sent' if given.send and lost else ''}")


if __name__ == "__main__":
    main()
