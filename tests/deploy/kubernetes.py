"""A real API server on loopback. Nothing acts on what it stores: no controller or kubelet runs."""

import contextlib
import http.client
import json
import re
import secrets
import ssl
import subprocess

from service import TIMEOUT, free_port, new_namespace, run, server, until


@contextlib.contextmanager
def running(log, *command):
    """Yields a function that fails, with the log, if the program has ended."""
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:

        def is_running():
            assert process.poll() is None, log.read_text()
            return True

        try:
            yield is_running
        finally:
            process.kill()


class Cluster:
    def __init__(self, directory):
        self.port, self.token = free_port(), secrets.token_hex()
        self.certificate, self.kubeconfig = directory / "server.crt", directory / "kubeconfig"
        address = f"https://127.0.0.1:{self.port}"
        cluster = {"server": address, "certificate-authority": str(self.certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))

    def request(self, method, path, body=None):
        """The status, any warnings, and the body."""
        trust = ssl.create_default_context(cafile=self.certificate)
        link = http.client.HTTPSConnection("127.0.0.1", self.port, context=trust, timeout=TIMEOUT)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with contextlib.closing(link):
            link.request(method, path, body and json.dumps(body), headers)
            answer = link.getresponse()
            return answer.status, answer.getheader("Warning"), answer.read().decode()

    def is_ready(self):
        with contextlib.suppress(OSError):
            return self.request("GET", "/readyz")[0] == 200

    def objection(self, resource, namespace=None):
        """Creates it with strict field validation. Returns the refusal or warning, if any."""
        version, kind = resource["apiVersion"], resource["kind"].lower()
        plural = re.sub("y$", "ie", kind) + ("es" if kind.endswith("s") else "s")
        path = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if namespace:
            path += f"/namespaces/{namespace}"
            resource = {**resource, "metadata": {**resource["metadata"], "namespace": namespace}}
        status, warning, body = self.request(
            "POST", f"{path}/{plural}?fieldValidation=Strict", resource
        )
        return warning if status == 201 else json.loads(body)["message"]

    def create(self, resource, namespace=None):
        objection = self.objection(resource, namespace)
        assert objection is None, f"{resource['kind']}: {objection}"

    def restricted_namespace(self, *service_accounts):
        name = new_namespace()
        labels = {f"pod-security.kubernetes.io/{way}": "restricted" for way in ("enforce", "warn")}
        metadata = {"name": name, "labels": labels}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        for account in ("default", *service_accounts):
            metadata = {"name": account}
            self.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}, name)
        return name


@contextlib.contextmanager
def started(directory):
    cluster, key, tokens = Cluster(directory), directory / "server.key", directory / "tokens.csv"
    tokens.write_text(f"{cluster.token},test,test,system:masters\n")
    run(
        server("EVENTWAIT_TEST_OPENSSL"),
        *["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"],
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cluster.certificate),
    )
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = [
        "etcd",
        f"--data-dir={directory}/etcd",
        f"--listen-client-urls={clients}",
        f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers}",
        f"--initial-advertise-peer-urls={peers}",
        f"--initial-cluster=default={peers}",
        "--unsafe-no-fsync",
    ]
    api_server = [
        "kube-apiserver",
        f"--etcd-servers={clients}",
        "--bind-address=127.0.0.1",
        f"--secure-port={cluster.port}",
        # It would otherwise list itself as an endpoint, which may not be on loopback.
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--tls-cert-file={cluster.certificate}",
        f"--tls-private-key-file={key}",
        f"--token-auth-file={tokens}",
        "--authorization-mode=RBAC",
        "--service-account-issuer=test",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--service-cluster-ip-range=10.0.0.0/24",
        # So that it is the pod security level that refuses a privileged pod.
        "--allow-privileged",
    ]
    with (
        running(directory / "etcd.log", *etcd) as etcd_runs,
        running(directory / "api-server.log", *api_server) as api_server_runs,
    ):
        until("the API server", lambda: etcd_runs() and api_server_runs() and cluster.is_ready())
        yield cluster
