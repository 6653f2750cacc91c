"""The files under deploy/, checked by the programs that read them. No container is run."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from localizer.io.mqtt.connection import Connection
from localizer.io.mqtt.session import BrokerError
from tests.support.broker import Mosquitto, write_passwords
from tests.support.client import Client
from tests.support.daemon import DaemonProcess, http_get
from tests.support.peers import LOOPBACK, free_port, require_peer, wait_for
from tests.support.room import ANCHORS, is_at, ranges_from

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def run(program, *arguments, **options):
    command = [require_peer(program), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def alert_rules():
    return yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]


def test_the_systemd_unit_is_valid_and_hardened(tmp_path):
    text = (DEPLOY / "localizer@.service").read_text()
    unit = tmp_path / "localizer@hall.service"
    unit.write_text(text.replace("/opt/localizer/bin/localizer", sys.executable))  # must exist
    verdict = run("systemd-analyze", "verify", unit)
    assert verdict.returncode == 0 and unit.name not in verdict.stderr, verdict.stderr
    exposure = run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    assert exposure.returncode == 0, exposure.stdout + exposure.stderr


def test_the_compose_stack_needs_passwords_and_opens_only_the_broker(tmp_path):
    (tmp_path / "env").touch()

    def configure(**passwords):
        options = "--env-file", tmp_path / "env", "-f", DEPLOY / "compose.yaml"
        return run("docker-compose", *options, "config", env={"PATH": "/usr/bin", **passwords})

    secrets = {"MQTT_PASSWORD": "m", "GRAFANA_PASSWORD": "g", "MAP_TOKEN": "t"}
    assert configure(**secrets).returncode == 0
    for name in secrets:
        assert f"set {name}" in configure(**{**secrets, name: ""}).stderr
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert [port for port in ports if not port.startswith("127.0.0.1:")] == ["1883:1883"]
    mounts = [mount.split(":")[0] for service in services for mount in service["volumes"]]
    assert all((DEPLOY / mount).exists() for mount in mounts if mount.startswith("."))


def test_every_alert_fires_in_its_test_and_is_explained():
    verdict = run("promtool", "test", "rules", DEPLOY / "prometheus/alerts.test.yml")
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr
    names = {rule["alert"] for rule in alert_rules()}
    for page in (DEPLOY / "prometheus/alerts.test.yml", ROOT / "docs/operations.md"):
        assert set(re.findall(r"Localizer[A-Z]\w+", page.read_text())) == names


@contextmanager
def prometheus(directory, target_port):
    """Run the shipped configuration, scraping faster, and yield a function that queries it."""
    config = (DEPLOY / "prometheus/prometheus.yml").read_text()
    config = config.replace("localizer:9464", f"{LOOPBACK}:{target_port}").replace("15s", "500ms")
    path, port = directory / "prometheus.yml", free_port()
    path.write_text(config.replace("alerts.yml", str(DEPLOY / "prometheus/alerts.yml")))
    command = [
        require_peer("prometheus"),
        f"--config.file={path}",
        f"--storage.tsdb.path={directory / 'tsdb'}",
        f"--web.listen-address={LOOPBACK}:{port}",
    ]

    def query(expression):
        status, text = http_get(port, f"/api/v1/query?{urlencode({'query': expression})}")
        assert status in (0, 200, 503), text
        return json.loads(text)["data"]["result"] if status == 200 else []

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield query
        finally:
            process.kill()


def test_the_shipped_broker_and_monitoring_work_with_a_daemon(tmp_path):
    users = {user: f"{user}-word" for user in ("localizer", "viewer", "tag")}
    config = (DEPLOY / "mosquitto/mosquitto.conf").read_text().replace("listener 1883\n", "")
    config = config.replace("/mosquitto/data/passwords", str(write_passwords(tmp_path, users)))
    config = config.replace("/mosquitto/data/", f"{tmp_path}/")
    config = config.replace("/mosquitto/config", str(DEPLOY / "mosquitto"))
    login = {"LOCALIZER_MQTT__USERNAME": "localizer", "LOCALIZER_MQTT__PASSWORD": "localizer-word"}
    with Mosquitto(tmp_path, config) as broker:
        daemon = DaemonProcess(tmp_path, broker, ANCHORS, env=login)
        with prometheus(tmp_path, daemon.metrics_port) as query, daemon:
            check_acl(broker, daemon, users)
            checked = subprocess.run(daemon.command("check"), env=daemon.env, capture_output=True)
            assert checked.stdout.endswith(b"receiving: ok\nretaining: ok\n"), checked.stderr
            assert daemon.metric("localizer_ranges_total") == len(ANCHORS)
            assert daemon.metric("localizer_rejected_total") == 0
            assert daemon.metric("localizer_mqtt_connects_total") == 1
            check_queries(query, daemon)
        assert "localizer-word" not in daemon.log


def check_acl(broker, daemon, users):
    topics = daemon.topics
    with pytest.raises(BrokerError, match="refused the login"):
        Connection(broker.settings).__enter__()
    with (
        Client(broker, "#", login=("viewer", users["viewer"])) as viewer,
        Client(broker, "#", login=("tag", users["tag"])) as tag,
    ):
        viewer.publish(topics.ranges("viewer"), ranges_from((1, 1)), confirm=True)
        tag.publish(topics.ranges("other"), ranges_from((1, 1)), confirm=True)
        tag.publish(topics.position("other"), {"id": "other"}, confirm=True)
        tag.publish(topics.status, "offline", confirm=True)
        tag.publish(topics.ranges("tag"), ranges_from((3, 2)), confirm=True)
        wait_for(lambda: is_at(viewer.json(topics.position("tag")), (3, 2)))
        assert viewer.positions().keys() == {"tag", *ANCHORS}
        assert viewer.history(topics.status) == [b"online"]
        assert viewer.json(topics.summary) and not tag.heard
    assert daemon.metric("localizer_ranges_total") == len(ANCHORS)


def check_queries(query, daemon):
    dashboard = json.loads((DEPLOY / "grafana/localizer.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$instance", f"{LOOPBACK}:{daemon.metrics_port}")
            expression = expression.replace("$__rate_interval", "1m")
            wait_for(lambda asked=expression: query(asked), what=expression)
    for rule in alert_rules():
        query(rule["expr"])
        for series in re.findall(r"(?:localizer_\w+|process_\w+|\bup\b)(?:{.*?})?", rule["expr"]):
            assert query(series), f"{rule['alert']} reads {series}, which does not exist"
