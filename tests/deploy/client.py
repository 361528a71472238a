"""Runs the binary on a snapshot's namespace, and speaks to it through Kafka and HTTP."""

import json
from urllib.parse import quote

from confluent_kafka import Producer
from snapshot import payload

import service


def waits(kind, *match_keys, **more):
    """An entry of `events` or `cancel_on`, for a `kind` such as `Invoice/Paid`."""
    event_class, event_type = kind.split("/")
    return {"event_class": event_class, "event_type": event_type, "match_keys": match_keys, **more}


class Client:
    def __init__(self, namespace, settings):
        self.namespace = namespace
        self.port = service.free_port()
        self.producer = Producer({"bootstrap.servers": service.kafka(), "enable.idempotence": True})
        settings = settings | {
            "namespace": namespace.name,
            "kafka": service.kafka(),
            "redis": service.redis(),
            "http": f"127.0.0.1:{self.port}",
        }
        self.variables = {f"EVENTWAIT_{name.upper()}": value for name, value in settings.items()}

    def serving(self, *arguments, **options):
        return service.serving(["serve", *arguments], self.variables, self.port, **options)

    def rebuild(self):
        service.run(service.binary(), "rebuild", env=self.variables)

    def send(self, topic, key, value, headers=None, **more):
        topic = f"{self.namespace.name}.{topic}"
        text = json.dumps(value, separators=(",", ":"))
        self.producer.produce(topic, text, key, headers=headers, **more)
        assert self.producer.flush(service.TIMEOUT) == 0

    def register(self, activity_id, *events, headers=None, **fields):
        command = {"command": "register", "activity_id": activity_id, **fields}
        if "definition" not in fields:
            command.setdefault("events", events)
        self.send("commands", activity_id, command, headers)

    def cancel(self, activity_id, reason):
        command = {"command": "cancel", "activity_id": activity_id, "reason": reason}
        self.send("commands", activity_id, command)

    def raise_event(self, kind, match_key, **fields):
        self.send("events", kind, {"match_key": match_key, **fields})

    def raise_cloud_event(self, kind, match_key, source, event_id):
        attributes = {"type": kind.replace("/", "."), "subject": match_key, "source": source}
        self.send("events", kind, {"specversion": "1.0", "id": event_id, **attributes})

    def get(self, path):
        """The answer, or None for a 404."""
        status, body = service.get(f"http://127.0.0.1:{self.port}/v1/{path}")
        assert status in (200, 404), body
        return json.loads(body) if status == 200 else None

    def activity(self, activity_id):
        return self.get(f"activities/{quote(activity_id, safe='')}")

    def records(self, topic):
        return self.namespace.records(f"{self.namespace.name}.{topic}")

    def published(self, topic, activity_id, **fields):
        """Waits for a record about this activity with these fields."""
        wanted = {"activity_id": activity_id, **fields}

        def look():
            return next(
                (r for r in self.records(topic) if wanted.items() <= payload(r).items()), None
            )

        return service.until(f"{wanted} in {topic}", look)

    def completion(self, activity_id):
        return payload(self.published("completions", activity_id))

    def notice(self, activity_id, **fields):
        return payload(self.published("notices", activity_id, **fields))

    def catch_up(self):
        """Waits until all that was sent is applied."""
        for name in (f"{self.namespace.name}.{topic}" for topic in ("commands", "events")):
            ends = {number: end for number, end in enumerate(self.namespace.ends(name)) if end}

            def is_applied(name=name, ends=ends):
                return ends.items() <= {o[1]: o[2] for o in self.namespace.committed(name)}.items()

            service.until(f"{name} to be applied", is_applied)
