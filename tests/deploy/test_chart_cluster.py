"""The chart against a real API server."""

import json

import helm
import kubernetes
import pytest
from helm import CHART, DEFAULT, EVERYTHING, pod_template, render, the

from service import run

# Their definitions come with their operators, so this server does not know them.
CUSTOM = {"ServiceMonitor", "PrometheusRule", "ScaledObject"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kubernetes.started(tmp_path_factory.mktemp("cluster")) as cluster:
        metadata = {"name": "workflow"}
        kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
        cluster.create({**kind, "metadata": metadata, "value": 1})
        yield cluster


@pytest.fixture
def restricted(cluster):
    return cluster.restricted_namespace("workflow")


def instance(objects):
    """The pod that a controller would make. Only on pods is the security level enforced."""
    template = pod_template(objects)
    metadata = {**template["metadata"], "generateName": "instance-"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def objections(cluster, namespace, objects):
    known = [each for each in [*objects, instance(objects)] if each["kind"] not in CUSTOM]
    return list(filter(None, (cluster.objection(each, namespace) for each in known)))


@pytest.mark.parametrize("values", [DEFAULT, EVERYTHING], ids=lambda path: path.stem)
def test_every_object_is_accepted_without_a_warning(cluster, restricted, values):
    assert objections(cluster, restricted, render(values)) == []


def test_this_server_refuses_a_privileged_pod_and_an_unknown_field(cluster, restricted):
    objects = render()
    context = helm.container(pod_template(objects))["securityContext"]
    context.update(privileged=True, allowPrivilegeEscalation=True)
    refusal = cluster.objection(instance(objects), restricted)
    assert 'is forbidden: violates PodSecurity "restricted' in refusal

    service = the("Service", objects)
    service["spec"]["port"] = 1
    assert 'strict decoding error: unknown field "spec.port"' in cluster.objection(
        service, restricted
    )


def test_awkward_release_names_give_valid_names_that_do_not_collide(cluster, restricted):
    for release in "a" * 52 + "1", "a" * 52 + "2", "1.2", "1-2", "123", "true":
        objects = render(EVERYTHING, release)
        assert objections(cluster, restricted, objects) == []
        assert len(f"keda-hpa-{the('ScaledObject', objects)['metadata']['name']}") <= 63


def test_helm_installs_and_upgrades_it_with_notes_that_fit(cluster, restricted):
    def deploy(*options):
        target = ["--kubeconfig", cluster.kubeconfig, "--namespace", restricted]
        notes = run("helm", "upgrade", "--install", "shop", CHART, "-f", DEFAULT, *target, *options)
        path = f"/apis/apps/v1/namespaces/{restricted}/deployments/shop-eventwait"
        return notes, json.loads(cluster.request("GET", path)[2])["metadata"]["generation"]

    notes, generation = deploy()
    assert "The API and the console are off" in notes
    assert generation == 1

    token = "files.http_read_token_file"
    notes, generation = deploy("--set", f"{token}.secret=tokens,{token}.key=read")
    assert "port-forward service/shop-eventwait" in notes
    assert generation == 2
