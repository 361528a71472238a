"""Writes and reads Kafka records with the official CloudEvents SDK, for tests/it/cloudevents.rs."""

import json
import sys

from cloudevents.core.bindings import kafka
from cloudevents.core.v1.event import CloudEvent
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

MODES = {"binary": kafka.to_binary_event, "structured": kafka.to_structured_event}
TIMEOUT = 60


def send(brokers: str, topic: str) -> None:
    """Sends JSON, text, bytes and no data in each mode, with the subjects MODE-KIND."""
    producer = Producer({"bootstrap.servers": brokers})
    for mode, encode in MODES.items():
        for kind, content_type, data in [
            ("json", "application/json", {"total": 12345678901234567890123, "city": "Köln"}),
            ("text", "text/plain", "paid in Köln"),
            ("bytes", "application/octet-stream", b"\x00\xff\x10"),
            ("none", "application/json", None),
        ]:
            name = f"{mode}-{kind}"
            attributes = {
                "type": "com.shop.Order.Paid",
                "source": "/shop",
                "subject": name,
                "id": f"id-{name}",
                "datacontenttype": content_type,
            }
            record = encode(CloudEvent(attributes, data))
            producer.produce(topic, record.value, record.key, headers=list(record.headers.items()))
    if producer.flush(TIMEOUT):
        sys.exit("Kafka did not take the records")


def read(brokers: str, topic: str) -> None:
    """Prints the attributes and the data of the topic's first record."""
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": f"{topic}.sdk"})
    partitions = consumer.list_topics(topic, TIMEOUT).topics[topic].partitions
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])
    record = consumer.poll(TIMEOUT)
    if record is None or record.error():
        sys.exit(f"cannot read {topic}: {record and record.error()}")
    message = kafka.KafkaMessage(dict(record.headers()), record.key(), record.value())
    event = kafka.from_kafka_event(message)
    print(json.dumps({**event.get_attributes(), "data": event.get_data()}, default=str))
    consumer.close()


if __name__ == "__main__":
    {"send": send, "read": read}[sys.argv[1]](*sys.argv[2:])
