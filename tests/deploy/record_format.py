"""Records what the binary stores for one scenario, as `formats/N.json`, for `test_upgrade.py`.

Run it once for each stored format, with the servers of `scripts/test up`:

    $EVENTWAIT_TEST_PYTHON tests/deploy/record_format.py

A released format's file never changes. The tests run on every file, so only add to the scenario.
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

from client import Client, waits
from confluent_kafka import Consumer, Producer, TopicPartition
from snapshot import FORMATS, Namespace, dumps, payload

from service import TIMEOUT, kafka, until

NAMESPACE = "recorded-format"
# Nothing may age out while anyone still runs the tests.
LONG = "18000d"
FAR = "2200-01-01T00:00:00Z"
FAR_SECONDS = 7_258_118_400
SETTINGS = {
    "shards": "2",
    "partitions": "2",
    "tolerance": "500ms",
    "event_window": LONG,
    "history": LONG,
    "retention": LONG,
    "max_event_data_size": "512",
}
KEY_NAMES = {"meta", "state", "inbox", "keys3", "spill3", "index3", "documents"}
KEY_NAMES |= {"timers3", "held3", "ids3", "history3", "removals"}
TRACE = {
    "traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
    "tracestate": "shop=7",
}
# Time enough to stop the service before the last timers fall due.
SOON_SECONDS = 8

# It has each kind of reference and of reminder.
DEFINITION = """
<event-wait-activity id="4">
  <wdos>
    <wdo><wdo-name>Claim</wdo-name><attributes>
      <attribute><attribute-name>id</attribute-name></attribute>
      <attribute><attribute-name>warn</attribute-name></attribute>
      <attribute><attribute-name>office</attribute-name><constant-value>Köln</constant-value></attribute>
    </attributes></wdo>
    <wdo is-list-wdo="true"><wdo-name>People</wdo-name><attributes>
      <attribute><attribute-name>id</attribute-name></attribute>
    </attributes></wdo>
  </wdos>
  <event-wait wait-on-all-events="true">
    <events>
      <event identifier="1" event-class="Claim" event-type="{claim_type}">
        <event-match-attribute wdo-name="Claim" name="id"/>
      </event>
      <event identifier="2" event-class="Office" event-type="Open">
        <event-match-attribute wdo-name="Claim" name="office"/>
      </event>
      <event identifier="3" event-class="First" event-type="Sign">
        <event-match-attribute wdo-name="People[0]" name="id"/>
      </event>
      <event identifier="4" event-class="Next" event-type="Sign">
        <event-match-attribute wdo-name="People[Context_Loop.loopCount]" name="id"/>
      </event>
      <event identifier="5" event-class="Each" event-type="Sign">
        <event-match-attribute wdo-name="People" name="id"/>
        <multiple-occurring-event><list-wdo-name>People</list-wdo-name></multiple-occurring-event>
      </event>
    </events>
    <reminders>
      <reminder id="fixed"><delivery-time><seconds>3600</seconds></delivery-time></reminder>
      <reminder id="mapped"><delivery-time><mapped-delivery-time>
        <wdo-attribute wdo-name="Claim" name="warn"/>
      </mapped-delivery-time></delivery-time></reminder>
    </reminders>
  </event-wait>
</event-wait-activity>
"""
WDOS = {
    "Claim": {"id": 7, "warn": 60},
    "People": [{"id": "ann"}, {"id": "bo"}],
    "Context_Loop": {"loopCount": 1},
}
TRIGGERS = """
[[triggers]]
name = "rounds"
on = "Round/Begun"
rearm = true
register = '''{"activity_id": "round-" + event.match_key, "context": event.data,
  "events": [{"event_class": "Round", "event_type": "Ended", "match_key": event.match_key}]}'''
"""


@contextlib.contextmanager
def serving_triggers(client, **options):
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(TRIGGERS)
        file.flush()
        with client.serving("--config", file.name, **options):
            yield


@contextlib.contextmanager
def serving_definition(client, claim_type):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "review.xml")
        path.write_text(DEFINITION.format(claim_type=claim_type), encoding="utf-8")
        with client.serving("--definitions", str(path)):
            yield
            client.catch_up()


@contextlib.contextmanager
def owners_held_up():
    """No owner takes a shard over while an open transaction has offsets of the relay's group."""
    name = f"{NAMESPACE}.relay"
    producer = Producer({"bootstrap.servers": kafka(), "transactional.id": f"{name}.hold"})
    with contextlib.closing(Consumer({"bootstrap.servers": kafka(), "group.id": name})) as group:
        places = [TopicPartition(name, shard, 0) for shard in range(int(SETTINGS["shards"]))]
        producer.init_transactions(TIMEOUT)
        producer.begin_transaction()
        producer.send_offsets_to_transaction(places, group.consumer_group_metadata(), TIMEOUT)
        try:
            yield
        finally:
            producer.abort_transaction(TIMEOUT)


def before_a_rebuild(client):
    client.register("restored", context="before the rebuild")
    client.register("defined", definition="review", wdos=WDOS, deadline={"at": FAR})
    client.raise_event("Each/Sign", "ann")
    client.completion("restored")


def leave_waiting(client):
    client.register(
        "small",
        waits("Invoice/Paid", 7031),
        waits("Box/Packed", "b-1"),
        context={"step": "Prüfung", "total": 120.5},
        deadline={"at": FAR, "reminders": ["1h", "2d"]},
        lookback="30s",
        headers=TRACE,
    )
    client.raise_event("Invoice/Paid", 7031, id="pay-88", raised_by="billing", data={"sum": 120.5})

    client.register("paged", waits("Item/Done", *range(18)))
    client.raise_event("Item/Done", 1, data=["first page"])
    client.raise_event("Item/Done", 2, data="too large to keep " * 30)
    client.raise_event("Item/Done", 17, data=["second page"])

    client.register("large-context", waits("Form/Read", 1), context="context " * 130)

    enough = waits("Bid/Made", 1, where="event.data.sum >= context.least")
    client.register("filtered", enough, context={"least": 10})
    client.register(
        "cancellable",
        waits("Order/Changed", 5),
        cancel_on=[waits("Order/Changed", 5, where="event.data == 'withdrawn'")],
    )
    client.register("quorum", waits("Vote/Cast", "a", "b", "c"), need=2)
    client.raise_event("Vote/Cast", "a")

    # Long ids fill a key with few subscribers.
    for number in range(7):
        client.register(f"crowd-{number}-".ljust(160, "x"), waits("Gate/Opened", 1))


def leave_trees(client):
    steps = [
        waits("Pay/Part", 1, sum="event.data", at_least="10"),
        waits("Check/Ran", 1, latest=True, where="event.data == 'green'"),
        waits("Case/Signed", 1, count=2, distinct="event.raised_by", name="signed"),
        {"quiet": "1ms", "events": [waits("Case/Objected", 1)]},
    ]
    client.register("tree", *steps, need="sequence")
    client.raise_event("Pay/Part", 1, data=4)
    client.register("amended", waits("Child/Agreed", 1, 2), open=True, labels={"family": "7"})
    change = {"waive": [waits("Child/Agreed", 1)], "add": [waits("Child/Agreed", 3)], "by": "ann"}
    client.send(
        "commands", "amended", {"command": "amend", "activity_id": "amended", "id": 1, **change}
    )
    until("the amendment", lambda: "amendments" in (client.activity("amended") or {}))


def leave_rounds(client):
    for key in ("ended", "waiting"):
        client.raise_event("Round/Begun", key, data=[key])
    client.raise_event("Round/Ended", "ended")
    client.completion("round-ended")


def leave_held(client):
    client.raise_event("Stock/Counted", "s-1", id="count-1", raised_by="ann", data={"left": 3})
    client.raise_cloud_event("Stock/Moved", "s-1", "urn:depot", "move-1")
    client.raise_event("Stock/Lost", "007")
    for number in range(4):
        client.raise_event("Meter/Read", "m-1", data={"number": number, "note": "-" * 300})
    client.cancel("cancelled-early", "changed my mind")
    client.register("refused", waits("Form/Read", 2), need=2)
    client.notice("refused")


def leave_completed(client):
    client.register("satisfied", waits("Door/Shut", 1, 2), need="any", context=[1])
    client.raise_event("Door/Shut", 2, data=True)
    client.register("expired", waits("Door/Shut", *range(10, 27)), deadline={"after": "1ms"})
    client.register("cancelled", waits("Door/Shut", 3))
    client.cancel("cancelled", "customer called")
    client.register("withdrawn", waits("Door/Shut", 4), cancel_on=[waits("Door/Gone", 4)])
    client.raise_event("Door/Gone", 4)
    for activity_id in ("satisfied", "expired", "cancelled", "withdrawn"):
        client.completion(activity_id)


def reminded_in(seconds):
    return {"at": FAR, "reminders": [f"{FAR_SECONDS - int(time.time()) - seconds}s", "1h"]}


def leave_noticed(client):
    client.register("reminded", waits("Call/Made", 1), deadline=reminded_in(2))
    client.register("late", waits("Call/Made", 2), deadline={"after": "1ms", "complete": False})
    client.notice("reminded")
    client.notice("late")


def leave_in_inbox(client):
    client.register("unpublished", waits("Mail/Sent", 1), context="unpublished")
    client.raise_event("Mail/Sent", 1, data=["unpublished"])
    redis = client.namespace.redis

    def is_pushed():
        inboxes = [key for key in client.namespace.redis_keys() if key.endswith(":inbox")]
        return any(b"unpublished" in each for key in inboxes for each in redis.lrange(key, 0, -1))

    until("the registration to reach an inbox", is_pushed)


def leave_timers(client):
    """Returns the time by which the service must have stopped."""
    limit = time.time() + SOON_SECONDS - 1
    client.register("due-deadline", waits("Call/Made", 3), deadline={"after": f"{SOON_SECONDS}s"})
    client.register("due-reminder", waits("Call/Made", 4), deadline=reminded_in(SOON_SECONDS))
    soon = int(time.time() + SOON_SECONDS) * 1000
    client.send("events", "Round/Begun", {"match_key": "queued", "data": 1}, timestamp=soon)
    client.catch_up()
    return limit


def record(namespace):
    client = Client(namespace, SETTINGS)
    with serving_definition(client, "Checked"):
        before_a_rebuild(client)
    namespace.clear_redis()
    client.rebuild()

    with serving_definition(client, "Audited"):
        for leave in (leave_waiting, leave_trees, leave_held, leave_completed, leave_noticed):
            leave(client)
    with serving_triggers(client):
        leave_rounds(client)

    with serving_triggers(client):
        ids = [each["activity_id"] for each in client.get("activities?state=waiting")["activities"]]
        answers = {each: client.activity(each) for each in ids if not each.startswith("crowd-")}
        limit = leave_timers(client)
    assert time.time() < limit, "the last timers may have fired; record again"
    with owners_held_up(), serving_triggers(client, probe="healthz"):
        leave_in_inbox(client)
    assert "unpublished" not in [payload(r)["activity_id"] for r in client.records("completions")]
    names = {key.rsplit(":", 1)[1] for key in namespace.redis_keys()}
    assert names >= KEY_NAMES, KEY_NAMES - names

    stored = namespace.read_redis() | namespace.read_kafka()
    # Any later release must end it as this one would have.
    with serving_triggers(client):
        client.completion("unpublished")
        client.catch_up()
        answers["unpublished"] = client.activity("unpublished")
    return {
        "namespace": NAMESPACE,
        "settings": SETTINGS,
        "answers": {"activities": answers},
        **stored,
    }


def main():
    with Namespace(NAMESPACE) as namespace:
        snapshot = record(namespace)
        path = FORMATS / f"{namespace.format()}.json"
    if path.exists():
        sys.exit(f"{path} exists, and stays; a change to what is stored needs a new format number")
    FORMATS.mkdir(exist_ok=True)
    path.write_text(dumps(snapshot) + "\n")
    print(f"recorded {path}")


if __name__ == "__main__":
    main()
