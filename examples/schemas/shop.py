"""A shop that publishes orders in Avro and payments in Protobuf, with Confluent's serializers.

With Kafka, Redis and a schema registry running:

    eventwait serve --config examples/schemas/eventwait.toml --schema-registry URL ...
    pip install 'confluent-kafka[avro,protobuf,schemaregistry]' grpcio-tools
    python examples/schemas/shop.py localhost:9092 URL order 1042
    python examples/schemas/shop.py localhost:9092 URL pay 1042
    eventwait activity show order-1042
"""

import argparse
import json
import sys
from datetime import datetime, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import-untyped]
from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

# A topic, a key and a value.
Record = tuple[str, bytes | None, bytes | None]
NOW = datetime.now(timezone.utc)


def order(registry: Any, namespace: str, number: int) -> list[Record]:
    """The order, and before it the wait for its payment."""
    name, topic = f"order-{number}", f"{namespace}.orders"
    paid = {"sum": "decimal(event.data.cents) / 100", "at_least": "context.total"}
    wait = {
        "command": "register",
        "activity_id": name,
        "context": {"total": "120.50"},
        "events": [
            {"event_class": "Order", "event_type": "Placed", "match_key": name},
            {"event_class": "Payment", "event_type": "Settled", "match_key": name, **paid},
        ],
        "lookback": "1m",
    }
    placed = {"id": number, "status": "Placed", "total": Decimal("120.50"), "placed_at": NOW}
    keys = AvroSerializer(registry, '"string"')
    values = AvroSerializer(registry, Path(__file__).with_name("order.avsc").read_text())
    key = keys(name, SerializationContext(topic, MessageField.KEY))
    value = values(placed, SerializationContext(topic, MessageField.VALUE))
    return [
        (f"{namespace}.commands", name.encode(), json.dumps(wait).encode()),
        (topic, key, value),
    ]


def pay(registry: Any, namespace: str, number: int) -> list[Record]:
    """The total, in two instalments."""
    topic, payment = f"{namespace}.payments", grpc.protos("payment.proto").Payment
    values = ProtobufSerializer(payment, registry)
    context = SerializationContext(topic, MessageField.VALUE)
    instalments = [payment(order_id=number, cents=cents, paid_at=NOW) for cents in (10000, 2050)]
    return [(topic, str(number).encode(), values(one, context)) for one in instalments]


def main() -> None:
    parser = argparse.ArgumentParser(description="Places an order, or pays for it.")
    parser.add_argument("brokers", help="HOST:PORT")
    parser.add_argument("registry", help="URL")
    parser.add_argument("action", choices=["order", "pay"])
    parser.add_argument("number", type=int)
    parser.add_argument("--namespace", default="shop")
    parser.add_argument("--schemas-only", action="store_true", help="register, and send nothing")
    args = parser.parse_args()
    action = order if args.action == "order" else pay
    records = action(SchemaRegistryClient({"url": args.registry}), args.namespace, args.number)
    if args.schemas_only:
        return
    producer = Producer({"bootstrap.servers": args.brokers})
    for topic, key, value in records:
        producer.produce(topic, value, key)
    if producer.flush(30):
        sys.exit(f"Kafka at {args.brokers} took no messages; is it running, and eventwait too?")


if __name__ == "__main__":
    main()
