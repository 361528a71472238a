"""Renders the chart."""

import json
import subprocess

import yaml

from service import ROOT, TIMEOUT

CHART = ROOT / "charts/eventwait"
DEFAULT = CHART / "ci/default-values.yaml"
EVERYTHING = CHART / "ci/everything-values.yaml"


def template(base, values, release="shop"):
    command = ["helm", "template", release, CHART, "--values", base, "--values", "-"]
    return subprocess.run(
        command,
        input=json.dumps(values),
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
    )


def render(base=DEFAULT, release="shop", **values):
    """The objects that a file of values gives, with `values` over it."""
    done = template(base, values, release)
    assert done.returncode == 0, done.stderr
    return [each for each in yaml.safe_load_all(done.stdout) if each]


def the(kind, objects):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found


def pod_template(objects):
    return the("Deployment", objects)["spec"]["template"]


def rebuild_template(objects):
    return the("CronJob", objects)["spec"]["jobTemplate"]["spec"]["template"]


def container(pod):
    (only,) = pod["spec"]["containers"]
    return only
