"""The alert rules and the dashboard, against promtool and what the service really exports."""

import json
import re
from collections import defaultdict

import pytest
import yaml
from confluent_kafka import Producer

import service
from service import ROOT, TIMEOUT, run, until

RULES = ROOT / "deploy/alerts.yaml"
CASES = ROOT / "tests/deploy/alerts_test.yaml"
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((ROOT / "deploy/dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
VARIABLES = DASHBOARD["templating"]["list"]
SCRAPER_LABELS = {"job", "namespace"}
METRIC = r"eventwait_\w+"


def test_the_chart_has_the_same_rules():
    copy = ROOT / "charts/eventwait/files/alerts.yaml"
    assert not RULES.is_symlink() and not copy.is_symlink()
    assert RULES.read_text() == copy.read_text()


def test_prometheus_accepts_the_rules():
    assert f"{len(ALERTS)} rules found" in run("promtool", "check", "rules", "--lint-fatal", RULES)


def test_the_alerts_fire_when_they_should_and_only_then():
    assert "SUCCESS" in run("promtool", "test", "rules", CASES)


def test_each_alert_has_a_case_that_fires_and_one_that_does_not():
    outcomes = set()
    for case in yaml.safe_load(CASES.read_text())["tests"]:
        checks = case["promql_expr_test"]
        name = re.search(r'alertname="(\w+)"', checks[0]["expr"])[1]
        outcomes.add((name, any(check["exp_samples"] for check in checks)))
    assert outcomes == {(alert["alert"], fires) for alert in ALERTS for fires in (True, False)}


def test_each_alert_has_a_severity_and_a_summary_and_names_its_entry():
    for alert in ALERTS:
        assert alert["labels"]["severity"] in ("warning", "critical")
        assert alert["annotations"]["summary"]
        assert f"{alert['alert']} in docs/operations.md" in alert["annotations"]["description"]


def test_the_runbook_has_an_entry_for_each_alert_and_no_other():
    runbook = (ROOT / "docs/operations.md").read_text()
    entries = re.findall(r"^### (Eventwait\w+)$", runbook, re.MULTILINE)
    assert sorted(entries) == sorted(alert["alert"] for alert in ALERTS)


def test_every_expression_of_the_dashboard_parses(tmp_path):
    rules = [
        {"record": f"panel:{number}", "expr": target["expr"].replace("$__rate_interval", "5m")}
        for number, target in enumerate(TARGETS)
    ]
    file = tmp_path / "rules.yaml"
    file.write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"{len(TARGETS)} rules found" in run("promtool", "check", "rules", file)


def test_the_dashboards_variables_govern_every_panel():
    assert {variable["name"] for variable in VARIABLES} == {"datasource", *SCRAPER_LABELS}
    sources = {panel["datasource"]["uid"] for panel in DASHBOARD["panels"] if "targets" in panel}
    assert sources == {"${datasource}"}
    for target in TARGETS:
        selectors = set(re.findall(METRIC + r"(\{.*?\})?", target["expr"]))
        assert selectors == {'{job=~"$job", namespace=~"$namespace"}'}, target["expr"]


def scrape(port):
    """The labels of each metric that has a sample."""
    status, text = service.get(f"http://127.0.0.1:{port}/metrics")
    assert status == 200
    metrics = defaultdict(set)
    for name, labels in re.findall(rf"^({METRIC})(\{{.*\}})? ", text, re.MULTILINE):
        metrics[name].update(re.findall(r'(\w+)="', labels))
    return dict(metrics)


@pytest.fixture(scope="module")
def exported():
    """A scrape of a service that has been given a reason to export each labelled metric."""
    namespace, port = service.new_namespace(), service.free_port()
    arguments = ["serve", "--kafka", service.kafka(), "--redis", service.redis()]
    arguments += ["--namespace", namespace, "--http", f"127.0.0.1:{port}"]
    arguments += ["--partitions", "1", "--shards", "1", "--tolerance", "1s"]
    arguments += ["--config", str(ROOT / "examples/triggers/eventwait.toml")]

    def wait_for(*names):
        def look():
            metrics = scrape(port)
            return metrics if all(f"eventwait_{name}" in metrics for name in names) else None

        return until(f"samples of {names}", look)

    with service.serving(arguments, {}, port):
        wait = {
            "command": "register",
            "activity_id": "case-1",
            "events": [{"event_class": "Task", "event_type": "Close", "match_key": "1"}],
            "deadline": {"after": "1s", "complete": False},
        }
        service.produce(f"{namespace}.commands", [("case-1", wait), ("case-2", "no command")])
        wait_for("notices_total", "dead_letters_total")
        service.produce(f"{namespace}.events", [("Task/Close", {"match_key": "1"})])
        wait_for("events_total", "completions_total")

        # An open transaction stalls the frontier.
        producer = Producer({"bootstrap.servers": service.kafka(), "transactional.id": namespace})
        producer.init_transactions(TIMEOUT)
        producer.begin_transaction()
        producer.produce(f"{namespace}.events", key="Task/Close", value='{"match_key": "2"}')
        assert producer.flush(TIMEOUT) == 0
        metrics = wait_for("frontier_stalled_seconds")
        producer.abort_transaction(TIMEOUT)
    return metrics


def labels_in(query, wording):
    """Those that a query groups or selects by, and those that its legend or description shows."""
    lists = re.findall(r"\b(?:by|on|without|ignoring)\s*\((.*?)\)", query)
    lists += re.findall(r"label_values\(.*, (\w+)\)", query)
    selected = re.findall(r'(\w+)\s*(?:=|!=|=~|!~)\s*"', query)
    shown = re.findall(r"\{\{\s*(?:\$labels\.)?(\w+)\s*\}\}", wording)
    return {*re.findall(r"\w+", " ".join(lists)), *selected, *shown}


def test_the_service_exports_every_metric_and_label_that_is_named(exported):
    uses = [(alert["expr"], " ".join(alert["annotations"].values())) for alert in ALERTS]
    uses += [(target["expr"], target.get("legendFormat", "")) for target in TARGETS]
    uses += [(variable["query"], "") for variable in VARIABLES if variable["type"] == "query"]
    for query, wording in uses:
        metrics = re.findall(METRIC, query)
        assert metrics, query
        assert {*metrics, *re.findall(METRIC, wording)} <= exported.keys(), query
        labels = SCRAPER_LABELS.union(*(exported[metric] for metric in metrics))
        assert labels_in(query, wording) <= labels, query


def test_the_dashboard_shows_every_metric_that_the_service_exports(exported):
    shown = {metric for target in TARGETS for metric in re.findall(METRIC, target["expr"])}
    assert shown == {name for name in exported if not name.endswith(("_sum", "_count"))}
