"""Logins and TLS, against Mosquitto."""

import json
import ssl
import subprocess
from pathlib import Path

import pytest

from localizer.io.mqtt.connection import Connection
from localizer.io.mqtt.session import BrokerError
from localizer.io.settings import MqttSettings
from tests.support.broker import Mosquitto, write_passwords
from tests.support.peers import require_peer, wait_for


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """Two authorities, and certificates from the first for 127.0.0.1 and for a client."""
    directory, openssl = tmp_path_factory.mktemp("pki"), require_peer("openssl")
    leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:false"
    for name, options in {
        "ca": "",  # with no key usage, as the recipe in mosquitto-tls(7) makes it
        "other-ca": "-addext keyUsage=keyCertSign",
        "server": f"{leaf} -addext subjectAltName=IP:127.0.0.1",
        "client": leaf,
    }.items():
        request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        arguments = f"{request} -keyout {name}.key -out {name}.pem {options}".split()
        subprocess.run([openssl, *arguments], cwd=directory, check=True, capture_output=True)
    return directory


def tls_broker(directory, pki, more="", certificate="server"):
    files = (
        f"cafile {pki}/ca.pem\ncertfile {pki}/{certificate}.pem\nkeyfile {pki}/{certificate}.key"
    )
    return Mosquitto(directory, f"allow_anonymous true\n{files}\n{more}")


def round_trip(**options):
    heard, payload = [], bytes(900_000)  # many TLS records
    with Connection(MqttSettings(**options), subscriptions=["t"], on_messages=heard.extend) as link:
        link.publish("t", payload)
        wait_for(lambda: heard)
    assert heard == [("t", payload, False)]


def test_tls_verifies_the_broker(tmp_path, pki):
    with tls_broker(tmp_path, pki) as broker:
        url = broker.url.replace("mqtt:", "mqtts:")
        round_trip(url=url, ca_file=pki / "ca.pem")
        for authority in (pki / "other-ca.pem", None):
            with pytest.raises(BrokerError, match="cannot be trusted"):
                round_trip(url=url, ca_file=authority)
        with pytest.raises(BrokerError, match="may want TLS"):
            round_trip(url=broker.url)


def test_a_private_authority_works_under_the_strict_defaults_of_python_3_13(
    tmp_path, pki, monkeypatch
):
    def strict(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    with tls_broker(tmp_path, pki) as broker:
        round_trip(url=broker.url.replace("mqtt:", "mqtts:"), ca_file=pki / "ca.pem")


def test_tls_refuses_a_certificate_issued_for_another_host(tmp_path, pki):
    with (
        tls_broker(tmp_path, pki, certificate="client") as broker,
        pytest.raises(BrokerError, match=r"cannot be trusted .*mismatch"),
    ):
        round_trip(url=broker.url.replace("mqtt:", "mqtts:"), ca_file=pki / "ca.pem")


def test_client_certificates(tmp_path, pki):
    with tls_broker(tmp_path, pki, "require_certificate true") as broker:
        tls = {"url": broker.url.replace("mqtt:", "mqtts:"), "ca_file": pki / "ca.pem"}
        round_trip(**tls, cert_file=pki / "client.pem", key_file=pki / "client.key")
        with pytest.raises(BrokerError, match="client certificate"):
            round_trip(**tls)
        with pytest.raises(BrokerError, match="cannot load the certificate"):
            round_trip(**tls, cert_file=pki / "client.pem", key_file=pki / "server.key")


def test_passwords(tmp_path):
    passwords = write_passwords(tmp_path, {"gateway": "s3cret é"})
    (tmp_path / "password").write_bytes("s3cret é\r\n".encode())
    with Mosquitto(tmp_path, f"password_file {passwords}") as broker:
        login = {"url": broker.url, "username": "gateway"}
        round_trip(**login, password="s3cret é")
        round_trip(**login, password_file=tmp_path / "password")
        with pytest.raises(BrokerError, match=r"refused the login \(Not authorized\)"):
            round_trip(**login, password="wrong")
        with pytest.raises(BrokerError, match="absent: cannot read the password"):
            round_trip(**login, password_file=tmp_path / "absent")


def test_a_refused_subscription_is_named(tmp_path):
    # An ACL file lets every subscription through; this plugin is what refuses them.
    plugin = next(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"), None)
    if plugin is None:
        pytest.skip("Mosquitto's dynamic security plugin is not installed")
    rules = tmp_path / "rules.json"
    rules.write_text(json.dumps({"defaultACLAccess": {"subscribe": False}}))
    config = f"allow_anonymous true\nplugin {plugin}\nplugin_opt_config_file {rules}"
    with (
        Mosquitto(tmp_path, config) as broker,
        pytest.raises(BrokerError, match="refused the subscription to t; allow it"),
    ):
        round_trip(url=broker.url)
