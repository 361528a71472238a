"""An order saga: an order is done once its payment is settled and all its parcels are delivered.

A failed payment cancels it, and it has a deadline. Three orders show the three endings.
With eventwait running:

    pip install confluent-kafka
    python examples/order_saga.py localhost:9092
"""

import argparse
import json
import sys
import uuid
from typing import Any

from confluent_kafka import Consumer, Producer

Json = dict[str, Any]


def registration(order: str, parcels: list[str], deadline: str) -> Json:
    """All that the order waits for, in one message."""
    return {
        "command": "register",
        "activity_id": order,
        "events": [
            {"event_class": "Payment", "event_type": "Settled", "match_key": order},
            {"event_class": "Parcel", "event_type": "Delivered", "match_keys": parcels},
        ],
        "cancel_on": [{"event_class": "Payment", "event_type": "Failed", "match_key": order}],
        "deadline": {"after": deadline},
        # Other services have other clocks, and may be quicker than this message.
        "lookback": "1m",
    }


def next_step(completion: Json) -> str:
    match completion["outcome"]:
        case "satisfied":
            return "paid and delivered; close the order"
        case "cancelled":
            cause = completion.get("cancelled_by", {}).get("data", completion)
            return f"cancelled ({cause.get('reason')}); release the stock"
        case _:
            late = ", ".join(record["match_key"] for record in completion["missing"])
            return f"overdue; chase {late}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs three orders through eventwait.")
    parser.add_argument("brokers", help="HOST:PORT")
    parser.add_argument("--namespace", default="eventwait")
    args = parser.parse_args()
    producer = Producer({"bootstrap.servers": args.brokers})

    def send(topic: str, key: str, message: Json) -> None:
        producer.produce(f"{args.namespace}.{topic}", json.dumps(message), key)

    # An activity's id is remembered after it completes, so each run takes new ones.
    run = uuid.uuid4().hex[:6]
    good, declined, slow = (f"order-{run}-{number}" for number in (1, 2, 3))
    for order, deadline in {good: "14d", declined: "14d", slow: "3s"}.items():
        send("commands", order, registration(order, [f"{order}/a", f"{order}/b"], deadline))

    # What the payment and shipping services publish. One parcel of the slow order never comes.
    send("events", "Payment/Failed", {"match_key": declined, "data": {"reason": "card expired"}})
    for order in (good, slow):
        send("events", "Payment/Settled", {"match_key": order})
    for parcel in (f"{good}/a", f"{good}/b", f"{slow}/a"):
        send("events", "Parcel/Delivered", {"match_key": parcel})
    if producer.flush(30):
        sys.exit(f"Kafka at {args.brokers} took no messages; is it running, and eventwait too?")

    consumer = Consumer(
        {
            "bootstrap.servers": args.brokers,
            "group.id": f"order-saga-{run}",
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
        }
    )
    consumer.subscribe([f"{args.namespace}.completions"])
    waiting = {good, declined, slow}
    while waiting:
        record = consumer.poll(60)
        if record is None or record.error():
            sys.exit(f"no completion came; is eventwait running in the namespace {args.namespace}?")
        completion = json.loads(record.value() or b"")
        if completion["activity_id"] in waiting:
            waiting.remove(completion["activity_id"])
            print(f"{completion['activity_id']}: {next_step(completion)}")
    consumer.close()


if __name__ == "__main__":
    main()
