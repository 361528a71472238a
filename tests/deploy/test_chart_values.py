"""Which values the chart takes, and which it refuses."""

import json
import re
import subprocess

import helm
import kubelet
import pytest
from helm import CHART, DEFAULT, EVERYTHING, render

import service
from service import ROOT, run

SECRET = {"secret": "mine", "key": "it"}


def setting(**settings):
    return {"settings": settings}


def refusal(values, base=DEFAULT):
    done = helm.template(base, values)
    assert done.returncode != 0
    return done.stderr


def in_force(objects, root, port, stored=None):
    """What the binary makes of the rendered pod."""
    (_, *flags), variables = kubelet.prepare(objects, root, port, stored)
    # The values need not fit each other: the binary prints them before it refuses them.
    command = [service.binary(), "settings", "--json", *flags]
    done = subprocess.run(command, check=False, capture_output=True, text=True, env=variables)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("values", [DEFAULT, EVERYTHING], ids=lambda path: path.stem)
def test_strict_lint_has_nothing_to_say(values):
    report = run("helm", "lint", "--strict", CHART, "--values", values)
    assert re.findall(r"\[\w+\] (.*)", report) == ["Chart.yaml: icon is recommended"]


def test_the_chart_is_for_this_version():
    version = re.search(r'^version = (".*")', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[1]
    assert f"appVersion: {version}\n" in (CHART / "Chart.yaml").read_text()


@pytest.mark.parametrize(
    ("values", "place", "cause"),
    [
        ({"replicaCount": 3}, "", "replicaCount"),
        ({"replicas": "3"}, "replicas", "integer"),
        ({"image": {"repository": ""}}, "image/repository", "length"),
        ({"image": {"repository": "eventwait:1.0"}}, "image/repository", "pattern"),
        ({"image": {"tag": 1.1}}, "image/tag", "string"),
        (setting(kafka=[]), "settings/kafka", "1"),
        (setting(kafka=["kafka"]), "settings/kafka/0", "pattern"),
        (setting(event_windows="2h"), "settings", "event_windows"),
        (setting(event_window="90"), "settings/event_window", "ms|s|m|h"),
        (setting(drain_timeout="PT1M"), "settings/drain_timeout", "ms|s|m|h"),
        (setting(shards=257), "settings/shards", "256"),
        (setting(log_format="xml"), "settings/log_format", "json"),
        (setting(http="127.0.0.1:8080"), "settings/http", "pattern"),
        (setting(sources=[{"topic": "a"}]), "settings/sources/0", "topic"),
        ({"files": {"kafka_password": SECRET}}, "files", "kafka_password"),
        ({"files": {"redis_file": {"secret": "mine"}}}, "files/redis_file", "key"),
        ({"files": {"redis_file": {"configMap": "a", "key": "b"}}}, "files/redis_file", "secret"),
        ({"definitions": {"files": {"approvals": "<a/>"}}}, "definitions/files", "approvals"),
        ({"runAs": {"user": 0}}, "runAs/user", "1"),
        ({"autoscaling": {"minReplicas": 0}}, "autoscaling/minReplicas", "1"),
    ],
)
def test_the_schema_names_the_place_and_the_cause(values, place, cause):
    # Helm words these in two ways, by its version.
    path = place.replace("/", "[/.]") or r"(\(root\))?"
    expected = rf"- (at '/?)?{path}'?: .*{re.escape(cause)}"
    assert re.search(expected, refusal(values), re.IGNORECASE)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (setting(redis="redis:6379"), "must begin with redis://"),
        ({"files": {"redis_file": SECRET}}, "say where Redis is, once"),
        (
            {"files": {"kafka_ca_file": SECRET}, **setting(kafka_ca_file="/ca")},
            "settings.kafka_ca_file and files.kafka_ca_file are both set",
        ),
        ({"definitions": {"files": {"a.xml": "<a/>"}, "configMap": "a"}}, "only one of defin"),
        ({"terminationGracePeriodSeconds": 23}, "must exceed the 23 s"),
        (
            {"terminationGracePeriodSeconds": 60, **setting(drain_timeout="1m 1500ms")},
            "must exceed the 65 s",
        ),
        ({"env": [{"name": "EVENTWAIT_DRAIN_TIMEOUT", "value": "1h"}]}, "would override"),
        ({"autoscaling": {"enabled": True, "minReplicas": 9}}, "minReplicas is above"),
        (
            {"autoscaling": {"enabled": True}, **setting(kafka_security_protocol="SSL")},
            "over ssl without autoscaling.authenticationRef",
        ),
        (setting(kafka_properties={"a": 2**53 + 1}), "Helm has rounded it"),
    ],
)
def test_values_that_cannot_work_are_refused_with_the_cause(values, cause):
    assert cause in refusal(values)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("settings: {kafka: ['a:1'], redis: 'redis://a'}", "image.repository"),
        ("{image: {repository: a}, settings: {redis: 'redis://a'}}", "settings.*kafka"),
        ("{image: {repository: a}, settings: {kafka: ['a:1']}}", "say where Redis is"),
    ],
)
def test_each_of_the_least_values_is_asked_for(tmp_path, given, cause):
    base = tmp_path / "values.yaml"
    base.write_text(given)
    assert re.search(cause, refusal({}, base))


def documented_secrets():
    section = (ROOT / "docs/security.md").read_text().split("## Secrets")[1].split("\n## ")[0]
    return sorted(set(re.findall(r"`(\w+)_file`", section)) - {"redis"})


def test_a_secret_among_the_settings_is_refused_and_not_repeated():
    cases = [({name: "hunter2"}, f"files.{name}_file") for name in documented_secrets()]
    assert cases
    cases += [
        ({"redis": "redis://me:hunter2@redis"}, "files.redis_password_file"),
        ({"kafka_properties": {"ssl.keystore.password": "hunter2"}}, "valueFrom"),
    ]
    for settings, remedy in cases:
        message = refusal({"settings": settings})
        assert remedy in message
        assert "hunter2" not in message


def test_every_documented_setting_reaches_the_binary(tmp_path, port):
    manual = (ROOT / "docs/settings.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \|", manual, re.MULTILINE)
    examples = {
        "kafka": ["a:1", "b:2"],
        "event_topics": ["a", "b"],
        "definitions": "/definitions",
        "otlp_endpoint": "http://collector:4318",
        "replication_factor": 3,
        "kafka_sasl_mechanism": "PLAIN",
        "kafka_properties": {"client.rack": "west"},
        "kafka_oauth_token_url": "https://login/token",
        "kafka_oauth_extensions": ["logicalCluster=a", "identityPoolId=b"],
        "schema_registry": "https://registry",
    }
    # The chart names the file itself, and the secrets are given as files.
    otherwise = {"config", "http", "redis", *documented_secrets()}
    files = {name: SECRET for name, _ in rows if name.endswith("_file")}
    settings = {}
    for name, default in rows:
        if name not in otherwise and name not in files:
            literal = default.strip("`") if default.startswith("`") else "some"
            is_json = re.fullmatch(r"\d+|true|false", literal)
            settings[name] = examples.get(name, json.loads(literal) if is_json else literal)
    base = tmp_path / "values.yaml"
    base.write_text("image: {repository: eventwait}")

    objects = render(base, settings=settings, files=files)
    found = in_force(objects, tmp_path, port, {("secret", "mine"): {"it": "text"}})

    not_given = {name for name, each in found.items() if each["from"] == "default"}
    assert not_given == otherwise - {"config", "http"}


def test_a_source_may_have_a_schema_a_time_and_a_match_key(tmp_path, port):
    schema = {"schema": str(ROOT / "examples/schemas/payment.proto"), "message": "shop.Payment"}
    fields = {"match_key": {"pointer": "/order_id"}, "time": {"pointer": "/paid_at"}}
    rule = {"event_class": "Payment", "event_type": "Settled", **fields}
    sources = [
        {"topics": "payments", "format": "mapping", "events": [rule], **schema},
        {"topics": "orders", "format": "cloudevents", **fields},
    ]

    found = in_force(render(settings={"namespace": "shop", "sources": sources}), tmp_path, port)

    assert found["namespace"]["values"] == ["shop"]


def test_large_numbers_stay_whole_and_text_stays_text(tmp_path, port):
    text = 'a "b" \\n {{ .Release.Name }} <no value> $(HOME) # é\n---\nshards = 1'
    xml = f"  <!-- {text} -->\r\n\t<a/>\n\n"
    settings = {"max_wait_records": 10_000_000, "max_definition_size": 2**32, "namespace": "007"}

    objects = render(
        settings={**settings, "kafka_username": text}, definitions={"files": {"a.xml": xml}}
    )
    found = in_force(objects, tmp_path, port)

    for name, value in {**settings, "kafka_username": text}.items():
        assert found[name]["values"] == [str(value)]
    assert (tmp_path / "etc/eventwait/definitions/a.xml").read_bytes() == xml.encode()
