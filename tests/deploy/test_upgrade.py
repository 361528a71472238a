"""What each stored format holds still means the same to this binary.

`record_format.py` has the scenario that the names here come from. Each test runs on the restored
Redis and Kafka, again after `eventwait rebuild` has migrated them and Redis has been emptied, and
again without the groups' offsets. The tests share a service, and none ends an activity that
another needs.
"""

import itertools
import json
from collections import Counter
from datetime import datetime, timezone

import pytest
from client import Client, waits
from snapshot import FORMATS, Namespace, payload

from service import until

RECORDINGS = sorted(FORMATS.glob("*.json"))
CASES = [(path, how) for path in RECORDINGS for how in ("opened", "rebuilt", "ungrouped")]
OLD_KEYS = {"activities", "outbox", "commands", "index", "hours", "timers", "history"}
OLD_KEYS |= {name + end for name in ("keys", "spill", "held", "ids") for end in ("", "2")}


class Upgraded(Client):
    """A client that knows what the earlier release was sent, and what it said."""

    def __init__(self, namespace, snapshot, is_rebuilt):
        super().__init__(namespace, snapshot["settings"])
        self.snapshot = snapshot
        self.is_rebuilt = is_rebuilt
        self.old_answers = snapshot["answers"]["activities"]
        self.first_answers = {}
        self.numbers = itertools.count()
        self.registrations = {
            command["activity_id"]: command
            for command in map(payload, self.old("commands"))
            if command["command"] == "register" and command["activity_id"] != "refused"
        }

    def old(self, topic):
        return self.snapshot["records"][f"{self.namespace.name}.{topic}"]

    def old_events(self, kind):
        """As a completion reports them."""

        def report(record):
            seconds, millis = divmod(record["timestamp"], 1000)
            time = datetime.fromtimestamp(seconds, timezone.utc)
            source = {name: record[name] for name in ("partition", "offset")}
            return payload(record) | {"time": f"{time:%FT%T}.{millis:03}Z", "source": source}

        return [report(record) for record in self.old("events") if record["key"] == kind]

    def await_every_shard(self):
        """Waits until all that is due by now is published. These are enough to reach each shard."""
        markers = [f"marker-{next(self.numbers)}" for _ in range(16)]
        for activity_id in markers:
            self.register(activity_id, waits("Marker/Never", 0), deadline={"after": "1ms"})
        for activity_id in markers:
            self.completion(activity_id)

    def refusals(self):
        """Once all that was sent is applied: the id and code of each command newly refused."""
        self.catch_up()
        self.await_every_shard()
        new = [payload(r) for r in self.records("notices") if r not in self.old("notices")]
        return {(n["activity_id"], n["error"]) for n in new if n["type"] == "command-refused"}


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"format-{case[0].stem}-{case[1]}")
def upgraded(request):
    path, how = request.param
    snapshot = json.loads(path.read_text())
    with Namespace(snapshot["namespace"]) as namespace:
        client = Upgraded(namespace, snapshot, is_rebuilt=how == "rebuilt")
        namespace.write_kafka(snapshot | ({"groups": {}} if how == "ungrouped" else {}))
        namespace.write_redis(snapshot)
        if client.is_rebuilt:
            client.rebuild()
            namespace.clear_redis()
        with client.serving():
            if any(key.endswith(":inbox") for key in snapshot["lists"]):
                client.completion("unpublished")
                client.catch_up()
            client.first_answers = {each: client.activity(each) for each in client.old_answers}
            yield client


def like(found, known):
    """`found` without the fields that `known` lacks, since a later release may add some."""
    if isinstance(found, dict) and isinstance(known, dict):
        return {name: like(value, known[name]) for name, value in found.items() if name in known}
    if isinstance(found, list) and isinstance(known, list) and len(found) == len(known):
        return [like(*pair) for pair in zip(found, known, strict=True)]
    return found


def assert_has(found, known):
    assert like(found, known) == known


def kinds(entries):
    return sorted(f"{e['event_class']}/{e['event_type']}/{e['match_key']}" for e in entries)


def test_the_format_that_this_binary_writes_is_recorded(namespace):
    with Namespace(namespace) as fresh, Client(fresh, {"shards": "1", "partitions": "1"}).serving():
        name = f"{fresh.format()}.json"
    assert (FORMATS / name).exists(), f"run record_format.py, and commit formats/{name}"


def test_nothing_of_an_earlier_format_is_left_in_redis(upgraded):
    keys, redis = upgraded.namespace.redis_keys(), upgraded.namespace.redis
    assert {key.rsplit(":", 1)[1] for key in keys} & OLD_KEYS == set()
    metas = [key for key in keys if key.endswith(":meta")]
    words = {field.split()[0].decode() for key in metas for field in redis.hkeys(key)}
    assert words <= {"stamp", "owner", "intent", "log", "inbox", "pushed", "applied", "reached"}


def test_activities_read_as_the_earlier_release_showed_them(upgraded):
    assert_has(upgraded.first_answers, upgraded.old_answers)


def test_completed_activities_read_back_as_they_were_published(upgraded):
    completions = [payload(record) for record in upgraded.old("completions")]
    assert {each["outcome"] for each in completions} == {"satisfied", "deadline", "cancelled"}
    for completion in completions:
        assert_has(
            upgraded.activity(completion["activity_id"]), completion | {"state": "completed"}
        )


def test_every_activity_is_listed(upgraded):
    listed = upgraded.get("activities?limit=1000")["activities"]
    assert {each["activity_id"] for each in listed} >= upgraded.registrations.keys()


@pytest.mark.parametrize("activity_id", ["paged", "defined"])
def test_an_earlier_activity_is_amended_and_keeps_its_marks(upgraded, activity_id):
    """It ends up waiting for what it did, so that the next test can complete it."""
    old = upgraded.old_answers[activity_id]
    first, extra = old["missing"][0], waits("Item/Done", 99)
    changes = [{"remove": [first], "add": [extra]}, {"remove": [extra], "add": [first]}]
    for number, change in enumerate(changes):
        command = {"command": "amend", "activity_id": activity_id, "id": number}
        upgraded.send("commands", activity_id, command | change)
    until("both amendments", lambda: len(upgraded.activity(activity_id).get("amendments", [])) == 2)
    amended = upgraded.activity(activity_id)
    assert_has(amended, {name: old[name] for name in ("events", "need", "total", "state")})
    assert amended["missing"] == [*old["missing"][1:], first]


@pytest.mark.parametrize(
    "activity_id", ["small", "paged", "large-context", "defined", "reminded", "late"]
)
def test_a_waiting_activity_completes_with_its_marks_data_and_context(upgraded, activity_id):
    old = upgraded.old_answers[activity_id]
    for wait in old["missing"]:
        upgraded.raise_event(f"{wait['event_class']}/{wait['event_type']}", wait["match_key"])
    completion = upgraded.completion(activity_id)
    assert completion["outcome"] == "satisfied"
    assert kinds(completion["events"]) == kinds(old["events"] + old["missing"])
    assert_has(completion["events"][: len(old["events"])], old["events"])
    for field in ("registered_at", "context", "definition", "deadline"):
        assert completion.get(field) == old.get(field)

    [command] = [r for r in upgraded.old("commands") if r["key"] == activity_id]
    headers = upgraded.published("completions", activity_id)["headers"]
    assert_has(dict(headers), dict(command["headers"]))


def test_a_filter_still_chooses_among_events(upgraded):
    for amount in (9, 10):
        upgraded.raise_event("Bid/Made", 1, data={"sum": amount})
    assert_has(upgraded.completion("filtered")["events"], [{"data": {"sum": 10}}])


def test_cancel_on_still_beats_the_wait_record_with_its_key(upgraded):
    upgraded.raise_event("Order/Changed", 5, data="withdrawn")
    cancelled = {"outcome": "cancelled", "cancelled_by": {"data": "withdrawn"}}
    assert_has(upgraded.completion("cancellable"), cancelled)


def test_a_quorum_counts_its_earlier_vote(upgraded):
    upgraded.raise_event("Vote/Cast", "c")
    votes = [*upgraded.old_events("Vote/Cast"), {"match_key": "c"}]
    assert_has(upgraded.completion("quorum"), {"outcome": "satisfied", "events": votes})


def test_one_event_reaches_every_subscriber_of_a_crowded_key(upgraded):
    upgraded.raise_event("Gate/Opened", 1)
    crowd = [each for each in upgraded.registrations if each.startswith("crowd-")]
    assert {upgraded.completion(each)["outcome"] for each in crowd} == {"satisfied"}


def test_a_held_event_counts_for_a_lookback(upgraded):
    window = upgraded.snapshot["settings"]["event_window"]
    upgraded.register("looks-back", waits("Stock/Counted", "s-1"), lookback=window)
    assert_has(upgraded.completion("looks-back")["events"], upgraded.old_events("Stock/Counted"))


def test_each_held_event_of_a_crowded_key_counts(upgraded):
    held = upgraded.old_events("Meter/Read")
    each = [waits("Meter/Read", "m-1", where=f"event.data.number == {n}") for n in range(len(held))]
    upgraded.register("reads-meters", *each, since=held[0]["time"])
    assert_has(upgraded.completion("reads-meters")["events"], held)


def test_an_event_with_a_known_id_is_a_repeat(upgraded):
    upgraded.register("counts-once", waits("Stock/Counted", "s-1"), waits("Stock/Moved", "s-1"))
    for number in (1, 2):
        upgraded.raise_event("Stock/Counted", "s-1", id=f"count-{number}")
        upgraded.raise_cloud_event("Stock/Moved", "s-1", "urn:depot", f"move-{number}")
    events = upgraded.completion("counts-once")["events"]
    assert {event["id"] for event in events} == {"count-2", "move-2"}


def test_a_registration_again_does_nothing_and_a_different_one_conflicts(upgraded):
    for activity_id, command in upgraded.registrations.items():
        upgraded.send("commands", activity_id, command)
    assert upgraded.refusals() == set()
    for activity_id, command in upgraded.registrations.items():
        upgraded.send("commands", activity_id, command | {"context": "different"})
    assert upgraded.refusals() == {(each, "conflict") for each in upgraded.registrations}


def test_an_early_cancel_cancels(upgraded):
    upgraded.register("cancelled-early", waits("Form/Read", 3))
    cancelled = {"outcome": "cancelled", "reason": "changed my mind"}
    assert_has(upgraded.completion("cancelled-early"), cancelled)


@pytest.mark.parametrize(
    ("name", "reminder", "seconds"), [("review", "fixed", 3600), ("review:4", "mapped", 60)]
)
def test_the_definition_resolves_as_it_was_last_loaded(upgraded, name, reminder, seconds):
    wdos = {
        "Claim": {"id": 8, "warn": 60},
        "People": [{"id": "cy"}, {"id": "di"}],
        "Context_Loop": {"loopCount": 1},
    }
    upgraded.register(reminder, definition=name, wdos=wdos, deadline={"after": f"{seconds}s 1ms"})
    notice = upgraded.notice(reminder, type="reminder")
    assert notice["reminder"]["id"] == reminder
    assert kinds(notice["events"] + notice["missing"]) == [
        "Claim/Audited/8",
        "Each/Sign/cy",
        "Each/Sign/di",
        "First/Sign/cy",
        "Next/Sign/di",
        "Office/Open/Köln",
    ]


def test_timers_that_fell_due_during_the_upgrade_fire(upgraded):
    assert upgraded.completion("due-deadline")["outcome"] == "deadline"
    assert upgraded.notice("due-reminder", type="reminder")["reminder"]["before"] != "1h"


def test_a_decided_completion_is_published_as_it_was_decided(upgraded):
    decided = upgraded.old_answers["unpublished"]
    fields = ("id", "outcome", "completed_at", "events", "context")
    assert_has(upgraded.completion("unpublished"), {name: decided[name] for name in fields})


def test_an_explanation_finds_near_misses_among_earlier_events(upgraded):
    upgraded.register("misses", waits("Stock/Lost", 7), waits("Stock/Found", "s-1"))
    upgraded.catch_up()
    reasons = {miss["reason"] for miss in upgraded.get("activities/misses/explain")["near_misses"]}
    assert reasons == {"similar-key", "other-type"}


def test_a_refused_command_stays_refused(upgraded):
    assert upgraded.activity("refused") is None
    # Only Redis has the hint.
    if not upgraded.is_rebuilt:
        [old] = [n for n in map(payload, upgraded.old("notices")) if n["activity_id"] == "refused"]
        hint = {name: old[name] for name in ("error", "message", "source")}
        assert_has(upgraded.get("activities/refused/explain")["refusals"], [hint])


@pytest.fixture
def from_format_2(upgraded):
    if "tree" not in upgraded.old_answers:
        pytest.skip("format 1 has no trees, amendments, labels or triggers")
    return upgraded


def test_a_tree_goes_on_from_its_marks(from_format_2):
    for kind, fields in [
        ("Pay/Part", {"data": 6}),
        ("Check/Ran", {"data": "green"}),
        ("Case/Signed", {"raised_by": "ann"}),
        ("Case/Signed", {"raised_by": "bo"}),
    ]:
        from_format_2.raise_event(kind, 1, **fields)
        from_format_2.catch_up()
    assert_has(from_format_2.completion("tree"), {"outcome": "satisfied", "met": ["signed"]})


def test_an_amended_activity_is_found_and_cancelled_by_its_label(from_format_2):
    [listed] = from_format_2.get("activities?label=family=7")["activities"]
    from_format_2.send("commands", "7", {"command": "cancel", "labels": {"family": "7"}})
    completion = from_format_2.completion(listed["activity_id"])
    assert kinds(completion["missing"]) == ["Child/Agreed/2", "Child/Agreed/3"]
    assert_has(completion, {"outcome": "cancelled", "waived": [{"by": "ann"}]})


@pytest.mark.parametrize(("key", "context"), [("waiting", ["waiting"]), ("queued", 1)])
def test_a_round_completes_whether_it_was_waiting_or_still_queued(from_format_2, key, context):
    until("the round", lambda: from_format_2.activity(f"round-{key}"))
    from_format_2.raise_event("Round/Ended", key)
    wanted = {"outcome": "satisfied", "trigger": "rounds", "context": context}
    assert_has(from_format_2.completion(f"round-{key}"), wanted)


def test_nothing_is_published_twice(upgraded):
    upgraded.completion("unpublished")
    upgraded.await_every_shard()
    messages = map(payload, upgraded.records("completions") + upgraded.records("notices"))
    counts = Counter((m["activity_id"], m["type"], m.get("error")) for m in messages)
    assert [message for message, count in counts.items() if count > 1] == []
