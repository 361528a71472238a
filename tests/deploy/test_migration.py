"""Migrating a recorded store that is not as the earlier release would have left it at rest."""

import json
import subprocess
from collections import Counter

import pytest
import test_upgrade as upgrade
from client import Client
from snapshot import FORMATS, Namespace, payload

from service import TIMEOUT, binary, until

# These kept their state only in Redis.
MIGRATED = [FORMATS / "1.json", FORMATS / "2.json"]


def lose_everything(namespace):
    namespace.clear_redis()


def lose_a_shard(namespace):
    namespace.redis.delete(*(key for key in namespace.redis_keys() if "{16}" in key))


def lose_input(namespace):
    namespace.redis.hincrby(
        f"{namespace.name}:{{16}}:meta", f"offset 0 {namespace.name}.events", -1
    )


def lose_an_outbox(namespace):
    namespace.redis.delete(*(key for key in namespace.redis_keys() if key.endswith(":outbox")))


@pytest.mark.parametrize("path", MIGRATED, ids=lambda path: f"format-{path.stem}")
@pytest.mark.parametrize("has_groups", [True, False], ids=["grouped", "ungrouped"])
def test_a_store_that_was_lost_before_the_upgrade_is_refused_and_left_alone(path, has_groups):
    snapshot = json.loads(path.read_text())
    losses = {lose_an_outbox: "has published messages"}
    if has_groups:
        losses |= {lose_everything: "it is empty", lose_a_shard: "some of its shards"}
        losses |= {lose_input: "it lacks input"}
    with Namespace(snapshot["namespace"]) as namespace:
        variables = Client(namespace, snapshot["settings"]).variables
        namespace.write_kafka(snapshot | ({} if has_groups else {"groups": {}}))
        for lose, why in losses.items():
            namespace.clear_redis()
            namespace.write_redis(snapshot)
            lose(namespace)
            before = namespace.read_redis()
            for command in ("serve", "rebuild"):
                done = subprocess.run(
                    [binary(), command],
                    env=variables,
                    check=False,
                    capture_output=True,
                    text=True,
                    timeout=TIMEOUT,
                )
                assert done.returncode != 0
                assert why in done.stderr and "Run the earlier release" in done.stderr
            assert namespace.read_redis() == before
        ends = {topic: namespace.ends(topic) for topic in snapshot["ends"]}
        assert ends == snapshot["ends"]


@pytest.mark.parametrize("path", MIGRATED, ids=lambda path: f"format-{path.stem}")
def test_records_that_were_applied_after_the_checkpoint_do_no_harm(path):
    """The earlier release is stopped in the middle of a batch, which here is all of its input."""
    snapshot = json.loads(path.read_text())
    for key, fields in snapshot["hashes"].items():
        if key.endswith(":meta"):
            fields |= {name: "0" for name in fields if name.startswith("offset ")}
    relay = f"{snapshot['namespace']}.relay"
    with Namespace(snapshot["namespace"]) as namespace:
        client = upgrade.Upgraded(namespace, snapshot, is_rebuilt=False)
        namespace.write_kafka(snapshot | {"groups": {relay: snapshot["groups"][relay]}})
        namespace.write_redis(snapshot)
        with client.serving():
            assert client.refusals() == {("refused", "invalid")}
            client.completion("due-deadline")
            answers = {each: client.activity(each) for each in client.old_answers}
            upgrade.assert_has(answers, client.old_answers)
            # Their subscriptions outlast the second reading of their commands.
            upgrade.test_a_waiting_activity_completes_with_its_marks_data_and_context(
                client, "paged"
            )
            if "amended" in client.old_answers:
                upgrade.test_a_tree_goes_on_from_its_marks(client)
                client.raise_event("Child/Agreed", 3)
                until("the added record", lambda: client.activity("amended")["events"])
            completed = Counter(payload(r)["activity_id"] for r in client.records("completions"))
            assert set(completed.values()) == {1}
