"""What the rendered objects say, and how they refer to each other."""

import helm
import pytest
import yaml
from helm import CHART, EVERYTHING, pod_template, rebuild_template, render, the


@pytest.fixture(scope="module")
def default():
    return render()


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


def selects(labels, resource):
    return labels.items() <= resource["metadata"]["labels"].items()


def test_by_default_no_operator_is_needed(default):
    kinds = {each["kind"] for each in default}
    assert kinds == {"ConfigMap", "CronJob", "Deployment", "Pod", "PodDisruptionBudget", "Service"}


def test_settings_and_definitions_restart_the_instances_and_scaling_does_not(default):
    changes = [
        {"settings": {"event_window": "2h"}},
        {"settings": {"event_window": "3h"}},
        {"definitions": {"files": {"a.xml": "<a/>"}}},
        {"definitions": {"files": {"a.xml": "<b/>"}}},
        {"definitions": {"configMap": "a"}},
    ]
    templates = [pod_template(default), *(pod_template(render(**each)) for each in changes)]
    assert len({str(template) for template in templates}) == len(templates)
    assert pod_template(render(replicas=5)) == pod_template(default)


def test_the_grace_period_follows_the_drain_unless_it_is_given(default, everything):
    longer = render(settings={"drain_timeout": "1h 2m3s"}, stopDelaySeconds=0)
    pods = [pod_template(each)["spec"] for each in (default, longer, everything)]
    assert [pod["terminationGracePeriodSeconds"] for pod in pods] == [28, 3728, 120]


def test_a_rebuild_has_memory_of_its_own_and_never_starts_by_itself():
    objects = render(rebuild={"resources": {"limits": {"memory": "5Gi"}}})
    pods = pod_template(objects), rebuild_template(objects)
    limits = [helm.container(pod)["resources"]["limits"]["memory"] for pod in pods]
    assert limits == ["384Mi", "5Gi"]
    assert the("CronJob", objects)["spec"]["suspend"] is True


def test_every_pod_is_locked_down_beyond_the_restricted_level(default):
    for pod in pod_template(default), rebuild_template(default), the("Pod", default):
        assert pod["spec"]["automountServiceAccountToken"] is False
        assert pod["spec"]["enableServiceLinks"] is False
        assert pod["spec"]["securityContext"]["runAsUser"] == 65532
        assert helm.container(pod)["securityContext"]["readOnlyRootFilesystem"] is True


def test_the_platform_may_assign_the_user():
    context = pod_template(render(runAs={"user": None, "group": None}))["spec"]["securityContext"]
    assert context == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}


def test_secrets_are_readable_by_the_pods_group_and_not_by_others(everything):
    pod = pod_template(everything)["spec"]
    assert pod["securityContext"]["fsGroup"] == pod["securityContext"]["runAsGroup"]
    modes = [each["projected"]["defaultMode"] for each in pod["volumes"] if "projected" in each]
    assert modes == [0o440]


def test_an_outage_fails_only_the_readiness_probe(default):
    container = helm.container(pod_template(default))
    probes = [container[f"{each}Probe"] for each in ("startup", "liveness", "readiness")]
    assert [each["httpGet"]["path"] for each in probes] == ["/healthz", "/healthz", "/readyz"]


def test_selectors_match_the_instances_and_no_other_pod(everything):
    instance = pod_template(everything)
    others = [
        the("Pod", everything),
        rebuild_template(everything),
        pod_template(render(release="other")),
    ]
    spreading = instance["spec"]["topologySpreadConstraints"]
    for labels in [
        the("Service", everything)["spec"]["selector"],
        the("PodDisruptionBudget", everything)["spec"]["selector"]["matchLabels"],
        *(constraint["labelSelector"]["matchLabels"] for constraint in spreading),
    ]:
        assert selects(labels, instance)
        assert not any(selects(labels, other) for other in others)


def test_the_network_policy_covers_the_instances_and_a_rebuild(everything):
    selector = the("NetworkPolicy", everything)["spec"]["podSelector"]
    (among,) = selector["matchExpressions"]
    assert among["operator"] == "In"
    choices = [{**selector["matchLabels"], among["key"]: value} for value in among["values"]]
    own = [pod_template(everything), rebuild_template(everything)]
    others = [the("Pod", everything), pod_template(render(release="other"))]
    covered = [any(selects(labels, pod) for labels in choices) for pod in own + others]
    assert covered == [True, True, False, False]


def test_the_network_policy_lets_in_the_test_and_lets_out_dns(everything):
    policy = the("NetworkPolicy", everything)["spec"]
    test, listed = policy["ingress"][0]["from"]
    assert selects(test["podSelector"]["matchLabels"], the("Pod", everything))
    assert "namespaceSelector" in listed
    ports = {port["port"] for rule in policy["egress"] for port in rule["ports"]}
    assert ports == {53, 9093, 6379, 4318}


def test_a_network_policy_without_egress_rules_does_not_cut_off_kafka():
    policy = the("NetworkPolicy", render(networkPolicy={"enabled": True}))
    assert policy["spec"]["egress"] == [{}]


def test_the_service_monitor_finds_the_services_port(everything):
    monitor, service = the("ServiceMonitor", everything), the("Service", everything)
    assert selects(monitor["spec"]["selector"]["matchLabels"], service)
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert selects({"release": "prometheus"}, monitor)


def test_the_prometheus_rule_holds_the_alerts_unchanged(everything):
    alerts = yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert the("PrometheusRule", everything)["spec"] == alerts


def test_autoscaling_takes_over_the_number_of_replicas(default, everything):
    assert the("Deployment", default)["spec"]["replicas"] == 2
    deployment, scaling = the("Deployment", everything), the("ScaledObject", everything)["spec"]
    assert "replicas" not in deployment["spec"]
    assert scaling["scaleTargetRef"] == {"name": deployment["metadata"]["name"]}
    for trigger, group in zip(scaling["triggers"], ["cases.events", "cases.commands"], strict=True):
        assert trigger["authenticationRef"]["name"] == "kafka"
        assert trigger["metadata"] == {
            "bootstrapServers": "kafka-1.streaming.svc:9093,kafka-2.streaming.svc:9093",
            "consumerGroup": group,
            "lagThreshold": "1000000",
            "offsetResetPolicy": "earliest",
            "version": "3.6.0",
        }
