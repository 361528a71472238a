"""The real binary, with the arguments, variables and files of the rendered pod."""

import contextlib
import json
import socket
import subprocess

import helm
import kubelet
import pytest
import secured
from confluent_kafka import ConsumerGroupTopicPartitions
from confluent_kafka.admin import AdminClient
from helm import EVERYTHING, pod_template, render, the

import service
from service import ROOT, TIMEOUT, get, until

READ_TOKEN, WRITE_TOKEN = "r" * 32, "w" * 32


def probes(objects, port):
    container = helm.container(pod_template(objects))
    requests = [
        container[f"{each}Probe"]["httpGet"] for each in ("startup", "liveness", "readiness")
    ]
    assert {request["port"] for request in requests} == {container["ports"][0]["name"]}
    return [get(f"http://127.0.0.1:{port}{request['path']}")[0] for request in requests]


def chart_test(objects, port):
    """The exit code of the test's pod, with the Service's address turned into the instance's."""
    target = the("Service", objects)
    (entry,) = target["spec"]["ports"]
    assert entry["targetPort"] == helm.container(pod_template(objects))["ports"][0]["name"]
    address = f"//{target['metadata']['name']}:{entry['port']}"
    given = helm.container(the("Pod", objects))["args"]
    arguments = [argument.replace(address, f"//127.0.0.1:{port}") for argument in given]
    assert arguments != given, "the test does not ask the Service"
    return subprocess.call([service.binary(), *arguments], env={}, timeout=TIMEOUT)


@pytest.fixture
def dead_port():
    """Refuses connections, and cannot be taken by anything else meanwhile."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_it_completes_an_activity_defined_in_a_users_config_map(tmp_path, namespace, port):
    settings = {"namespace": namespace, "kafka": [service.kafka()], "redis": service.redis()}
    objects = render(settings=settings, definitions={"configMap": "mine"})
    xml = (ROOT / "examples/definitions/approvals.xml").read_text()
    stored = {("configMap", "mine"): {"approvals.xml": xml}}

    # A file that was read again under ..data would be a second definition of that name, an error.
    with service.serving(*kubelet.prepare(objects, tmp_path, port, stored), port):
        service.complete_an_activity(namespace)
        assert probes(objects, port) == [200, 200, 200]
        assert chart_test(objects, port) == 0


def test_without_its_servers_it_is_alive_and_fails_the_charts_test(tmp_path, port, dead_port):
    nowhere = f"127.0.0.1:{dead_port}"
    objects = render(settings={"kafka": [nowhere], "redis": f"redis://{nowhere}"})
    arguments, variables = kubelet.prepare(objects, tmp_path, port)

    with subprocess.Popen([service.binary(), *arguments], env=variables) as process:
        try:
            until("the start-up probe to pass", lambda: probes(objects, port)[0] == 200)
            assert probes(objects, port) == [200, 200, 503]
            assert chart_test(objects, port) == 1
        finally:
            process.kill()


def users_own(directory):
    """The Secrets and ConfigMaps that ci/everything-values.yaml names."""

    def identity(name):
        return {f"tls.{x}": (directory / f"{name}.{x}").read_text() for x in ("crt", "key")}

    return {
        ("configMap", "authorities"): {"ca.crt": (directory / "ca.crt").read_text()},
        ("secret", "eventwait-tokens"): {"read": READ_TOKEN, "write": f"{WRITE_TOKEN}\n"},
        ("secret", "kafka-user"): {"password": secured.KAFKA_PASSWORD},
        ("secret", "kafka-client"): {**identity("kafka"), "password": secured.KEY_PASSWORD},
        ("secret", "redis-user"): {"password": secured.REDIS_PASSWORD},
        ("secret", "redis-client"): identity("redis"),
    }


def committed_offsets(admin, group):
    request = ConsumerGroupTopicPartitions(group)
    answer = admin.list_consumer_group_offsets([request])[group].result(TIMEOUT)
    return sum(max(each.offset, 0) for each in answer.topic_partitions)


def test_with_everything_on_it_completes_an_activity_over_tls_and_sasl(
    tmp_path, port, dead_port, monkeypatch
):
    secured.make_certificates(tmp_path)
    with contextlib.ExitStack() as stack:
        redis = stack.enter_context(secured.redis(tmp_path))
        kafka, plain = stack.enter_context(secured.kafka(tmp_path))
        monkeypatch.setenv("EVENTWAIT_TEST_KAFKA", plain)
        collector = f"http://127.0.0.1:{dead_port}"
        addresses = {"kafka": [kafka], "redis": redis, "otlp_endpoint": collector}
        objects = render(EVERYTHING, settings=addresses)
        pod = kubelet.prepare(objects, tmp_path / "root", port, users_own(tmp_path))
        stack.enter_context(service.serving(*pod, port))

        registration = {"definition": "delivery", "wdos": {"Order": {"parcelID": 7}}}
        service.complete_an_activity("cases", registration, [("Parcel/Delivered", 7)])

        assert probes(objects, port) == [200, 200, 200]
        assert chart_test(objects, port) == 0

        origin = f"http://127.0.0.1:{port}"
        assert get(f"{origin}/v1/activities/case-1")[0] == 401
        for token in READ_TOKEN, WRITE_TOKEN:
            _, body = get(f"{origin}/v1/activities/case-1", {"Authorization": f"Bearer {token}"})
            assert json.loads(body)["outcome"] == "satisfied"

        (scrape,) = the("ServiceMonitor", objects)["spec"]["endpoints"]
        assert "eventwait_completions_total" in get(origin + scrape["path"])[1]

        # KEDA measures lag from these offsets.
        admin = AdminClient({"bootstrap.servers": plain})
        triggers = the("ScaledObject", objects)["spec"]["triggers"]
        groups = [trigger["metadata"]["consumerGroup"] for trigger in triggers]
        until("commits", lambda: [committed_offsets(admin, group) for group in groups] == [1, 1])

        job = helm.rebuild_template(objects)
        arguments, variables = kubelet.prepare(
            objects, tmp_path / "job", None, users_own(tmp_path), job
        )
        assert "Rebuilt: 0 activities" in service.run(service.binary(), *arguments, env=variables)
