"""Certificates, and real servers that demand them and passwords."""

import re
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import trustme
from confluent_kafka import admin
from cryptography.hazmat.primitives import serialization
from redis import Redis, RedisError

from stream.process import free_port
from tests.support.servers import KafkaCluster, RedisServer, eventually

PASSWORD = "hunter2 :/@#%"
MANUAL = (Path(__file__).parents[2] / "docs" / "security.md").read_text(encoding="utf-8")
_LOGIN = "org.apache.kafka.common.security.{} required{};"


class Certificates:
    def __init__(self, folder):
        def save(name, content):
            (folder / name).write_bytes(content)
            return str(folder / name)

        def key_of(issued, encryption):
            key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
            return key.private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
            )

        authority, bare = trustme.CA(), serialization.NoEncryption()
        server, client = (
            authority.issue_cert("127.0.0.1"),
            authority.issue_cert("deixis", common_name="deixis"),
        )
        self.ca = save("ca.pem", authority.cert_pem.bytes())
        self.other_ca = save("other.pem", trustme.CA().cert_pem.bytes())
        self.server = save("server.pem", key_of(server, bare) + server.cert_chain_pems[0].bytes())
        self.cert, self.key = (
            save("cert.pem", client.cert_chain_pems[0].bytes()),
            save("key.pem", key_of(client, bare)),
        )
        self.locked_key = save(
            "locked.pem", key_of(client, serialization.BestAvailableEncryption(PASSWORD.encode()))
        )


@contextmanager
def secured_kafka(folder, certificates):
    """The user `deixis` has only the permissions that `allow` gives it."""
    plain = _LOGIN.format("plain.PlainLoginModule", f' user_deixis="{PASSWORD}"')
    scram = _LOGIN.format("scram.ScramLoginModule", "")
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificates.server,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates.ca,
        "ssl.principal.mapping.rules": "RULE:.*CN=([^,]*).*/$1/",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": plain,
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.clear.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.clear.plain.sasl.jaas.config": plain,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    listeners = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL", "CLEAR": "SASL_PLAINTEXT"}
    with KafkaCluster(folder, secured=listeners, **settings) as kafka:
        for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
            kind = admin.ScramCredentialInfo(mechanism, 4096)
            user = admin.UserScramCredentialUpsertion("deixis", kind, PASSWORD.encode())
            kafka.admin.alter_user_scram_credentials([user])["deixis"].result()
        yield kafka


def allow(kafka, kind, names, *operations):
    bindings = [
        admin.AclBinding(kind, name, "LITERAL", "User:deixis", "*", operation, "ALLOW")
        for name in names
        for operation in operations
    ]
    for created in kafka.admin.create_acls(bindings).values():
        created.result()
    every = admin.AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")
    eventually(lambda: {*bindings} <= {*kafka.admin.describe_acls(every).result()})  # The broker has them.


class SecuredRedis(RedisServer):
    """Mutual TLS alone. The user `deixis` has the manual's permissions, for keys that begin with t."""

    def __init__(self, folder, certificates, *lines):
        super().__init__(folder)
        self._certificates, self.address = certificates, f"127.0.0.1:{self.port}"
        rules = " ".join(re.search(r"ACL SETUSER deixis on >\S+ ~\S+ ([^`]+)", MANUAL)[1].split())
        config = [
            f"bind 127.0.0.1\nport 0\ntls-port {self.port}\ntls-replication yes\ntls-cluster yes",
            f"tls-cert-file {certificates.server}\ntls-key-file {certificates.server}",
            f"tls-ca-cert-file {certificates.ca}\nrequirepass root",
        ]
        if not any(line.startswith("sentinel") for line in lines):
            config += ['save ""\nmasterauth root\nrepl-diskless-sync-delay 0']
            config += [f'user deixis on "#{sha256(PASSWORD.encode()).hexdigest()}" ~t* {rules}']
        (folder / "redis.conf").write_text("\n".join([*config, *lines]) + "\n")
        self.command = ["redis-server", str(folder / "redis.conf")]

    def run(self, *command):
        files = self._certificates
        tls = {"ssl": True, "ssl_ca_certs": files.ca, "ssl_certfile": files.cert, "ssl_keyfile": files.key}
        with Redis("127.0.0.1", self.port, password="root", retry=None, **tls) as redis:
            return redis.execute_command(*command)

    def shows(self, command, field, value):
        with suppress(RedisError):
            return self.run(command).get(field) == value


@contextmanager
def with_sentinel(folder, certificates):
    """Gives the primary, its replica and the sentinel."""
    with ExitStack() as stack:
        primary = stack.enter_context(SecuredRedis(folder / "primary", certificates))
        follows = f"replicaof 127.0.0.1 {primary.port}"
        replica = stack.enter_context(SecuredRedis(folder / "replica", certificates, follows))
        eventually(lambda: replica.shows("INFO", "master_link_status", "up"))
        lines = (
            f"monitor cache 127.0.0.1 {primary.port} 1",
            "auth-pass cache root",
            "down-after-milliseconds cache 700",
        )
        sentinel = SecuredRedis(folder / "sentinel", certificates, *(f"sentinel {line}" for line in lines))
        sentinel.command.append("--sentinel")
        stack.enter_context(sentinel)
        eventually(lambda: "'ok'" in repr(sentinel.run("SENTINEL", "REPLICAS", "cache")))
        yield primary, replica, sentinel


@contextmanager
def redis_cluster(folder, certificates):
    """Gives three primaries, and then a replica of each."""
    with ExitStack() as stack:
        nodes, buses = [], [free_port() for _ in range(6)]
        for number, bus in enumerate(buses):
            lines = "cluster-enabled yes", f"cluster-port {bus}", "cluster-node-timeout 2000"
            nodes.append(stack.enter_context(SecuredRedis(folder / f"node-{number}", certificates, *lines)))
            nodes[-1].run("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for number, node in enumerate(nodes):
            if number < 3:
                node.run("CLUSTER", "ADDSLOTSRANGE", number * 16384 // 3, (number + 1) * 16384 // 3 - 1)
            for other, bus in zip(nodes[:number], buses, strict=False):
                node.run("CLUSTER", "MEET", "127.0.0.1", other.port, bus)
        eventually(lambda: all(node.shows("CLUSTER INFO", "cluster_state", "ok") for node in nodes))
        for primary, replica in zip(nodes[:3], nodes[3:], strict=True):
            replica.run("CLUSTER", "REPLICATE", primary.run("CLUSTER", "MYID"))
        eventually(lambda: all(node.shows("INFO", "master_link_status", "up") for node in nodes[3:]))
        yield nodes
