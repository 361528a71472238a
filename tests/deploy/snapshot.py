"""Copies all that a namespace has in Redis and Kafka to JSON, and back.

A snapshot knows nothing of what the bytes mean. Percent-encoding leaves their text legible.
"""

import contextlib
import json
import string
import warnings
from concurrent.futures import wait
from itertools import zip_longest
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from redis import Redis

from service import TIMEOUT, kafka, new_namespace, redis, until

with warnings.catch_warnings():
    # kafka-python warns twice for each schema that it loads.
    warnings.simplefilter("ignore", DeprecationWarning)
    from kafka import KafkaConsumer, OffsetAndMetadata
    from kafka import TopicPartition as Place

FORMATS = Path(__file__).with_name("formats")
TOPICS = ["commands", "events", "completions", "notices", "dead-letters", "journal", "relay"]
TOPICS += ["state"]
GROUPS = ["commands", "events", "relay"]
PLAIN = " " + string.punctuation.replace("%", "")


def escape(raw):
    return None if raw is None else quote(raw, safe=PLAIN)


def unescape(text):
    return None if text is None else unquote_to_bytes(text)


def payload(record):
    return json.loads(unescape(record["value"]))


def dumps(value, depth=0):
    """JSON with a line for each record, field and member, so that a diff shows which changed."""
    if depth == 3 or not value or not isinstance(value, dict | list):
        return json.dumps(value, separators=(",", ":"))
    if isinstance(value, dict):
        ends, lines = "{}", [f"{json.dumps(k)}: {dumps(v, depth + 1)}" for k, v in value.items()]
    else:
        ends, lines = "[]", [dumps(item, 3) for item in value]
    body = ",\n".join(" " * (depth + 1) + line for line in lines)
    return f"{ends[0]}\n{body}\n{' ' * depth}{ends[1]}"


def offsets_of(group):
    """confluent-kafka ends the metadata that it commits with a NUL, and misreads any other."""
    consumer = KafkaConsumer(bootstrap_servers=kafka(), group_id=group, enable_auto_commit=False)
    return contextlib.closing(consumer)


class Namespace:
    def __init__(self, name):
        self.name = name
        self.redis = Redis.from_url(redis())
        self.admin = AdminClient({"bootstrap.servers": kafka()})
        settings = {"enable.partition.eof": True, "enable.auto.commit": False}
        settings |= {"group.id": new_namespace(), "fetch.wait.max.ms": 20}
        self.reader = Consumer({"bootstrap.servers": kafka(), **settings})

    def __enter__(self):
        """Names are fixed, so an interrupted run may have left something behind."""
        self.clear()
        return self

    def __exit__(self, *_):
        self.reader.close()
        self.clear()

    def clear(self):
        self.clear_redis()
        groups = [f"{self.name}.{group}" for group in GROUPS]

        def groups_are_gone():
            errors = [
                done.exception() for done in self.admin.delete_consumer_groups(groups).values()
            ]
            return all(not e or e.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND for e in errors)

        until("the groups to be deleted", groups_are_gone)
        if topics := list(self.partitions()):
            wait(self.admin.delete_topics(topics).values())
            until("the topics to be deleted", lambda: not self.partitions())

    def clear_redis(self):
        for key in self.redis_keys():
            self.redis.delete(key)

    def redis_keys(self):
        return sorted({key.decode() for key in self.redis.scan_iter(f"{self.name}:*", 1000)})

    def format(self):
        meta = next(key for key in self.redis_keys() if key.endswith(":meta"))
        return int(self.redis.hget(meta, "stamp").split()[0])

    def partitions(self):
        """How many each topic has."""
        found = self.admin.list_topics(timeout=TIMEOUT).topics
        names = [f"{self.name}.{topic}" for topic in TOPICS]
        return {name: len(found[name].partitions) for name in names if name in found}

    def ends(self, topic):
        places = [TopicPartition(topic, number) for number in range(self.partitions()[topic])]
        return [self.reader.get_watermark_offsets(place, TIMEOUT)[1] for place in places]

    def records(self, topic):
        """Those that a `read_committed` consumer sees."""
        unread, records = set(range(self.partitions()[topic])), []
        self.reader.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in unread])
        while unread:
            found = self.reader.poll(TIMEOUT)
            assert found is not None, f"waited in vain for the end of {topic}"
            if found.error():
                assert found.error().code() == KafkaError._PARTITION_EOF, found.error()
                unread.discard(found.partition())
                continue
            records.append(
                {
                    "partition": found.partition(),
                    "offset": found.offset(),
                    "timestamp": found.timestamp()[1],
                    "key": escape(found.key()),
                    "value": escape(found.value()),
                    "headers": [[name, escape(value)] for name, value in found.headers() or []],
                }
            )
        self.reader.unassign()
        return sorted(records, key=lambda record: (record["partition"], record["offset"]))

    def committed(self, group):
        """Each group reads the topic of its own name."""
        with offsets_of(group) as consumer:
            places = [Place(group, number) for number in range(self.partitions()[group])]
            found = [(place, consumer.committed(place, metadata=True)) for place in places]
        return [[*place, each.offset, each.metadata] for place, each in found if each]

    def read_redis(self):
        found = {"hashes": {}, "sorted_sets": {}, "lists": {}}
        for key in self.redis_keys():
            match self.redis.type(key):
                case b"hash":
                    fields = sorted(self.redis.hgetall(key).items())
                    found["hashes"][key] = {escape(name): escape(value) for name, value in fields}
                case b"zset":
                    members = self.redis.zrange(key, 0, -1, withscores=True)
                    found["sorted_sets"][key] = {escape(name): int(n) for name, n in members}
                case b"list":
                    found["lists"][key] = [escape(item) for item in self.redis.lrange(key, 0, -1)]
                case other:
                    raise AssertionError(f"a snapshot cannot yet hold {key}, which is a {other}")
        return found

    def write_redis(self, snapshot):
        for key, fields in snapshot["hashes"].items():
            self.redis.hset(key, mapping={unescape(k): unescape(v) for k, v in fields.items()})
        for key, members in snapshot["sorted_sets"].items():
            self.redis.zadd(key, {unescape(member): score for member, score in members.items()})
        for key, items in snapshot["lists"].items():
            self.redis.rpush(key, *map(unescape, items))

    def read_kafka(self):
        groups = [f"{self.name}.{group}" for group in GROUPS]
        return {
            "ends": {topic: self.ends(topic) for topic in self.partitions()},
            "records": {topic: self.records(topic) for topic in self.partitions()},
            "groups": {group: self.committed(group) for group in groups},
        }

    def write_kafka(self, snapshot):
        def new_topic(name, ends):
            policy = "compact" if name.endswith((".journal", ".state")) else "delete"
            # The records keep their timestamps, however old those are by now.
            return NewTopic(
                name, len(ends), config={"retention.ms": "-1", "cleanup.policy": policy}
            )

        topics = [new_topic(name, ends) for name, ends in snapshot["ends"].items()]
        for created in self.admin.create_topics(topics).values():
            created.result()
        until("the topics to appear", lambda: len(self.partitions()) == len(topics))
        self.write_records(snapshot)
        for group, offsets in snapshot["groups"].items():
            with offsets_of(group) as consumer:
                consumer.commit({Place(*o[:2]): OffsetAndMetadata(*o[2:], -1) for o in offsets})
            assert self.committed(group) == offsets

    def write_records(self, snapshot):
        """Stored values name records by offset, so each gap gets a transaction's marker again."""
        settings = {"bootstrap.servers": kafka(), "retry.backoff.ms": 10}
        plain = Producer({**settings, "enable.idempotence": True})
        atomic = Producer({**settings, "transactional.id": f"{self.name}.snapshot"})
        atomic.init_transactions(TIMEOUT)
        split = [
            split_at_markers(topic, number, end, snapshot["records"][topic])
            for topic, ends in snapshot["ends"].items()
            for number, end in enumerate(ends)
        ]
        # One transaction leaves a marker in each partition that it wrote to.
        for runs in zip_longest(*(marked for marked, _ in split), fillvalue=[]):
            atomic.begin_transaction()
            send(atomic, runs)
            atomic.commit_transaction(TIMEOUT)
        send(plain, [rest for _, rest in split])
        for topic, ends in snapshot["ends"].items():
            until(f"the markers of {topic}", lambda t=topic, ends=ends: self.ends(t) == ends)
            assert self.records(topic) == snapshot["records"][topic]


def split_at_markers(topic, partition, end, records):
    """The runs of a partition's records that a marker follows, and the records after the last."""
    by_offset = {record["offset"]: record for record in records if record["partition"] == partition}
    marked, run = [], []
    for offset in range(end):
        if offset in by_offset:
            run.append((topic, by_offset[offset]))
        else:
            assert run, f"{topic} had an aborted transaction, which a snapshot cannot hold"
            marked.append(run)
            run = []
    return marked, run


def send(producer, runs):
    for run in runs:
        for topic, record in run:
            producer.produce(
                topic,
                partition=record["partition"],
                timestamp=record["timestamp"],
                key=unescape(record["key"]),
                value=unescape(record["value"]),
                headers=[(name, unescape(value)) for name, value in record["headers"]],
            )
    assert producer.flush(TIMEOUT) == 0
