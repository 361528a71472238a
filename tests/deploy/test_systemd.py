"""The unit, and the settings file that it names."""

import json
import re
import subprocess

import service
from service import ROOT, run

UNIT = (ROOT / "deploy/eventwait.service").read_text()
SETTINGS = (ROOT / "deploy/eventwait.toml").read_text()


def complaints(unit, directory):
    path = directory / "eventwait.service"
    path.write_text(unit.replace("/usr/local/bin/eventwait", service.binary()))
    done = subprocess.run(
        ["systemd-analyze", "verify", path], check=False, capture_output=True, text=True
    )
    return [line for line in done.stderr.splitlines() if "eventwait" in line]


def test_systemd_understands_every_line_of_the_unit(tmp_path):
    assert complaints(re.sub(r"^#(?=\w)", "", UNIT, flags=re.MULTILINE), tmp_path) == []
    assert complaints(UNIT.replace("DynamicUser", "DynamicUsr"), tmp_path)


def test_the_units_command_completes_an_activity_with_the_settings_file(tmp_path, namespace, port):
    settings = tmp_path / "eventwait.toml"
    text = SETTINGS.replace("localhost:9092", service.kafka())
    text = text.replace("redis://localhost:6379", service.redis())
    settings.write_text(text.replace("##definitions", "definitions"))
    (tmp_path / "definitions").symlink_to(ROOT / "examples/definitions")
    command = re.search(r"^ExecStart=\S+ (.*)", UNIT, re.MULTILINE)[1]
    arguments = command.replace("/etc/eventwait", str(tmp_path)).split()
    variables = {"EVENTWAIT_NAMESPACE": namespace, "EVENTWAIT_HTTP": f"127.0.0.1:{port}"}
    with service.serving(arguments, variables, port):
        service.complete_an_activity(namespace)


def in_force(text, directory):
    (directory / "eventwait.toml").write_text(text)
    command = [service.binary(), "settings", "--json", "--config", directory / "eventwait.toml"]
    return {name: each["values"] for name, each in json.loads(run(*command, env={})).items()}


def test_the_defaults_in_the_settings_file_are_the_defaults(tmp_path):
    uncommented, count = re.subn(r"^#(?=\w)", "", SETTINGS, flags=re.MULTILINE)
    assert count > 0
    assert in_force(uncommented, tmp_path) == in_force(SETTINGS, tmp_path)


def test_the_examples_in_the_settings_file_work_together(tmp_path):
    for name in re.findall(r'_file = "(.*)"', SETTINGS):
        (tmp_path / name).write_text(f"the-secret-in-{name}\n")
    (tmp_path / "definitions").symlink_to(ROOT / "examples/definitions")
    examples = re.sub(r"^##(?=\w)", "", SETTINGS, flags=re.MULTILINE)
    assert in_force(examples, tmp_path)["kafka_username"] == ["eventwait"]
