"""Each way in which a kubeconfig trusts a server and proves a user, from the file to the wire."""

import base64
import contextlib
import json
import select
import socket
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nodeward.errors import NodewardError
from nodeward.kubeapi.client import Client
from nodeward.kubeapi.kubeconfig import find_target


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Self-signed certificates and their keys, by file name."""
    folder = tmp_path_factory.mktemp("certificates")
    for name, host in [("server", "IP:127.0.0.1"), ("named", "DNS:api.test"), ("alice", "DNS:a")]:
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName={host} -keyout {name}.key -out {name}.crt"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return {path.name: path for path in folder.iterdir()}


class Echo(BaseHTTPRequestHandler):
    """Says who asked. As a proxy, it opens tunnels to the one server that it was given."""

    def do_GET(self):
        certificate = self.connection.getpeercert()
        seen = {name: self.headers.get_all(name) for name in self.headers}
        seen["certificate"] = certificate and certificate["subject"][0][0][1]
        self.send_response(401 if seen.get("Authorization") == ["Bearer expired"] else 200)
        self.end_headers()
        self.wfile.write(json.dumps(seen).encode())

    def do_CONNECT(self):
        self.server.tunnels.append(self.path)
        with socket.create_connection(self.server.upstream) as upstream:
            self.send_response(200)
            self.end_headers()
            other = {self.connection: upstream, upstream: self.connection}
            with contextlib.suppress(ConnectionError):
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def https(request, pem):
    name = getattr(request, "param", "server")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem["alice.crt"])
    context.load_cert_chain(pem[f"{name}.crt"], pem[f"{name}.key"])
    context.verify_mode = ssl.CERT_OPTIONAL
    with serving(context) as server:
        yield server


@pytest.fixture
def connect(https, pem, write, tmp_path):
    """Makes a client from a kubeconfig, which has the certificates beside it."""
    for name, path in pem.items():
        write(name, path.read_bytes())

    def with_entries(cluster=None, user=None):
        cluster = {"certificate-authority": "server.crt"} if cluster is None else cluster
        server = f"https://127.0.0.1:{https.server_port}"
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
            "users": [{"name": "u", "user": user}],
        }
        target = find_target(str(tmp_path / write("config", config)), None)
        return stack.enter_context(contextlib.closing(Client(target, lambda _: None)))

    with contextlib.ExitStack() as stack:
        yield with_entries


def seen(client):
    return json.loads(client.get("/version"))


def data(path):
    return base64.b64encode(path.read_bytes()).decode()


def plugin(status, **more):
    """`status` is a Python expression."""
    script = f"import json, os, sys; print(json.dumps({{'status': {status}}}))"
    version = "client.authentication.k8s.io/v1"
    return {
        "exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", script]} | more
    }


def test_a_server_is_trusted_by_a_file_by_data_or_blindly(connect, pem):
    for cluster in (
        {"certificate-authority": "server.crt"},
        {"certificate-authority-data": data(pem["server.crt"])},
        {"insecure-skip-tls-verify": True},
    ):
        answer = seen(connect(cluster))
        assert (answer["certificate"], answer.get("Authorization")) == (None, None)


@pytest.mark.parametrize(
    "cluster",
    [
        {},
        {"certificate-authority": "alice.crt"},
        {"insecure-skip-tls-verify": False},
        {"insecure-skip-tls-verify": "false"},
    ],
)
def test_a_server_that_nothing_vouches_for_is_refused(connect, cluster):
    with pytest.raises(NodewardError, match="CERTIFICATE_VERIFY_FAILED"):
        seen(connect(cluster))


def test_the_environment_may_name_the_authorities(connect, pem, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(pem["server.crt"]))
    assert seen(connect({}))["Accept"] == ["application/json"]


@pytest.mark.parametrize("https", ["named"], indirect=True)
def test_a_certificate_for_another_name_needs_tls_server_name(connect):
    cluster = {"certificate-authority": "named.crt"}
    with pytest.raises(NodewardError, match="mismatch"):
        seen(connect(cluster))
    assert seen(connect(cluster | {"tls-server-name": "api.test"}))["certificate"] is None


@pytest.mark.parametrize("cluster", [None, {"insecure-skip-tls-verify": True}])
def test_a_client_certificate_as_files_as_data_or_from_a_plugin(connect, pem, cluster):
    certificate, key = pem["alice.crt"], pem["alice.key"]
    for user in (
        {"client-certificate": "alice.crt", "client-key": "alice.key"},
        {"client-certificate-data": data(certificate), "client-key-data": data(key)},
        {"client-certificate-data": data(certificate), "client-key": "alice.key"},
        plugin(
            {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}
        ),
    ):
        assert seen(connect(cluster, user))["certificate"] == "alice"


@pytest.mark.parametrize(
    ("user", "header"),
    [
        ({"token": "inline"}, "Bearer inline"),
        ({"tokenFile": "token"}, "Bearer filed"),
        ({"token": "inline", "tokenFile": "token"}, "Bearer filed"),
        ({"username": "alice", "password": "secret"}, "Basic YWxpY2U6c2VjcmV0"),
        (plugin({"token": "fresh"}), "Bearer fresh"),
        (plugin("{'token': os.environ['A']}", env=[{"name": "A", "value": "set"}]), "Bearer set"),
    ],
)
def test_tokens_and_passwords(connect, write, user, header):
    write("token", "filed\n")
    assert seen(connect(user=user))["Authorization"] == [header]


def test_a_rotated_token_file_is_read_again(connect, write):
    client = connect(user={"tokenFile": write("token", "expired")})
    with pytest.raises(NodewardError, match="answered 401"):
        seen(client)
    write("token", "rotated")
    assert seen(client)["Authorization"] == ["Bearer rotated"]


def test_a_plugin_is_told_of_the_cluster_if_it_asks(connect):
    status = "{'token': os.environ['KUBERNETES_EXEC_INFO']}"
    client = connect(user=plugin(status, provideClusterInfo=True, interactiveMode="Never"))
    assert json.loads(seen(client)["Authorization"][0].removeprefix("Bearer ")) == {
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "spec": {"interactive": False, "cluster": {"server": client.server}},
    }


def test_impersonation(connect):
    answer = seen(connect(user={"token": "t", "as": "bob", "as-groups": ["ops", "ml"]}))
    assert (answer["Impersonate-User"], answer["Impersonate-Group"]) == (["bob"], ["ops", "ml"])


@pytest.mark.parametrize("named_in", ["kubeconfig", "environment"])
def test_a_proxy_carries_the_connection(connect, https, monkeypatch, named_in):
    with serving() as proxy:
        proxy.upstream, proxy.tunnels = https.server_address, []
        url = f"http://127.0.0.1:{proxy.server_port}"
        cluster = {"certificate-authority": "server.crt"}
        if named_in == "kubeconfig":
            cluster["proxy-url"] = url
        else:
            monkeypatch.setenv("HTTPS_PROXY", url)
        user = {"client-certificate": "alice.crt", "client-key": "alice.key"}
        assert seen(connect(cluster, user))["certificate"] == "alice"
        assert proxy.tunnels == [f"127.0.0.1:{https.server_port}"]


@pytest.mark.parametrize(
    ("cluster", "user", "why"),
    [
        (None, {"auth-provider": {"name": "gcp"}}, "auth-provider not supported"),
        (None, {"tokenFile": "absent"}, "No such file"),
        (None, {"client-certificate": "alice.crt", "client-key": "server.key"}, "MISMATCH"),
        ({"certificate-authority-data": "bm90IFBFTQ=="}, None, "NO_CERTIFICATE"),
        ({"certificate-authority-data": 5}, None, "int"),
    ],
)
def test_an_unusable_entry_is_an_error_that_names_its_context(connect, cluster, user, why):
    with pytest.raises(NodewardError, match=f"context test is unusable: .*{why}"):
        connect(cluster, user)


@pytest.mark.parametrize("trusted", ["root", "middle"])
def test_a_chain_that_kubectl_accepts_is_accepted(trusted, tmp_path, write, monkeypatch):
    """Its authorities have no key identifiers. The flags are those that Python has from 3.13."""
    (tmp_path / "bare.cnf").write_text("[req]\ndistinguished_name=name\n[name]\n")
    for name, issuer in [("root", None), ("middle", "root"), ("server", "middle")]:
        command = f"openssl req -config bare.cnf -x509 -newkey rsa:2048 -nodes -subj /CN={name}"
        command += f" -keyout {name}.key -out {name}.crt"
        command += f" -CA {issuer}.crt -CAkey {issuer}.key" if issuer else ""
        own = "subjectAltName=IP:127.0.0.1" if name == "server" else "basicConstraints=CA:TRUE"
        for extension in (own, "subjectKeyIdentifier=none", "authorityKeyIdentifier=none"):
            command += f" -addext {extension}"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    (chain := tmp_path / "chain.crt").write_text(
        "".join((tmp_path / f"{n}.crt").read_text() for n in ("server", "middle"))
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain, tmp_path / "server.key")

    def strictly(*, cafile, usual=ssl.create_default_context):
        (made := usual(cafile=cafile)).verify_flags |= ssl.VERIFY_X509_STRICT
        return made

    monkeypatch.setattr(ssl, "create_default_context", strictly)
    with serving(context) as server:
        cluster = {
            "server": f"https://127.0.0.1:{server.server_port}",
            "certificate-authority": f"{trusted}.crt",
        }
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
        }
        with contextlib.closing(
            Client(find_target(str(tmp_path / write("config", config)), None))
        ) as client:
            assert "Host" in seen(client)
