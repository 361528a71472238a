import contextlib
import json
import os
import re
import subprocess

import pytest

import service
from service import ROOT, run, until


@pytest.fixture(scope="module")
def services():
    plain = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"]}
    rendered = run("docker-compose", "config", "--format", "json", cwd=ROOT, env=plain)
    return json.loads(rendered)["services"]


def test_every_service_is_pinned_checked_and_published_on_loopback_only(services):
    for each in services.values():
        assert "build" in each or re.search(r":\d+\.\d+\.\d+", each["image"])
        assert each["healthcheck"]["test"]
        assert {port["host_ip"] for port in each["ports"]} == {"127.0.0.1"}
    build = services["eventwait"]["build"]
    assert (ROOT / build["context"] / build["dockerfile"]).is_file()


def test_kafka_is_the_version_that_the_tests_run(services):
    version = services["kafka"]["image"].split(":")[1]
    assert f">{version}<" in (ROOT / "scripts/kafka/pom.xml").read_text()


def test_nothing_of_an_instance_is_one_of_a_kind(services):
    assert "container_name" not in services["eventwait"]
    assert not any(port.get("published") for port in services["eventwait"]["ports"])


class Addresses:
    """Puts each container's address on a free port of loopback."""

    def __init__(self):
        self.ports = {}

    def port(self, inside):
        return self.ports.setdefault(str(inside), service.free_port())

    def moved(self, text):
        address = r"(?:kafka|redis|0\.0\.0\.0|127\.0\.0\.1):(\d+)"
        return re.sub(address, lambda found: f"127.0.0.1:{self.port(found[1])}", text)


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command) as process:
        try:
            yield
        finally:
            process.kill()


def succeeds(*command):
    return subprocess.run(command, check=False, capture_output=True).returncode == 0


@contextlib.contextmanager
def kafka_of(kafka, addresses, directory):
    """A broker with the settings that the image makes of its variables."""
    variables = dict(kafka["environment"])
    cluster = variables.pop("CLUSTER_ID")
    assert variables["KAFKA_LOG_DIRS"] == kafka["volumes"][0]["target"]
    variables["KAFKA_LOG_DIRS"] = str(directory / "kafka")
    properties = directory / "kafka.properties"
    properties.write_text(
        "\n".join(
            f"{name.removeprefix('KAFKA_').lower().replace('_', '.')}={addresses.moved(value)}"
            for name, value in variables.items()
        )
    )
    java = [service.server("EVENTWAIT_TEST_JAVA"), f"@{ROOT}/scripts/kafka/jvm.args"]
    java += ["-cp", service.server("EVENTWAIT_TEST_KAFKA_CLASSPATH")]
    run(*java, "kafka.tools.StorageTool", "format", "-c", properties, "-t", cluster)
    with running(*java, "kafka.Kafka", properties):
        host = addresses.moved(f"127.0.0.1:{kafka['ports'][0]['published']}")
        until("Kafka", lambda: service.answers_as_kafka(host))
        yield host


@contextlib.contextmanager
def redis_of(redis, addresses, directory):
    port = str(addresses.port(redis["ports"][0]["target"]))
    with running(*redis["command"], "--bind", "127.0.0.1", "--port", port, "--dir", directory):
        _, program, *check = redis["healthcheck"]["test"]
        until("Redis", lambda: succeeds(program, "-p", port, *check))
        yield


def test_redis_saves_snapshots_to_its_volume_and_keeps_no_append_only_file(services, tmp_path):
    redis, addresses = services["redis"], Addresses()
    with redis_of(redis, addresses, tmp_path):
        ask = ["redis-cli", "-p", str(addresses.port(6379)), "config", "get"]
        settings = [run(*ask, name).splitlines()[1] for name in ("save", "appendonly")]
    assert settings == ["300 1", "no"]
    assert [volume["target"] for volume in redis["volumes"]] == ["/data"]


def test_three_instances_complete_the_example_with_the_files_settings(
    services, tmp_path, monkeypatch
):
    eventwait, addresses = services["eventwait"], Addresses()
    mounts = {volume["target"]: volume["source"] for volume in eventwait["volumes"]}
    arguments = [mounts.get(argument, argument) for argument in eventwait["command"]]
    with contextlib.ExitStack() as stack:
        stack.enter_context(redis_of(services["redis"], addresses, tmp_path))
        from_the_host = stack.enter_context(kafka_of(services["kafka"], addresses, tmp_path))
        for _ in range(3):
            addresses.ports.pop("8080", None)
            variables = {name: addresses.moved(v) for name, v in eventwait["environment"].items()}
            stack.enter_context(service.serving(arguments, variables, addresses.port(8080)))

        monkeypatch.setenv("EVENTWAIT_TEST_KAFKA", from_the_host)
        service.complete_an_activity("eventwait")

        health_check = [service.binary(), *eventwait["healthcheck"]["test"][2:]]
        until(
            "health",
            lambda: subprocess.run(health_check, check=False, env=variables).returncode == 0,
        )
        url = f"http://127.0.0.1:{addresses.port(8080)}"
        show = ["activity", "show", "case-1", "--json", "--url", url]
        assert json.loads(run(service.binary(), *show, env=variables))["outcome"] == "satisfied"
    assert subprocess.run(health_check, check=False, env=variables).returncode == 1
