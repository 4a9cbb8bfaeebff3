"""`with OverTls(folder) as model` is a `ScriptedModel` behind TLS. `model.trust` is a context for its clients."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.model import ScriptedModel


class OverTls(ScriptedModel):
    def __init__(self, folder):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        name = x509.Name.from_rfc4514_string("CN=loopback")
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
            .sign(key, hashes.SHA256())
            .public_bytes(pem := serialization.Encoding.PEM)
        )
        secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (folder / "server.pem").write_bytes(secret + certificate)
        self._context, self.trust = (
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )
        self._context.load_cert_chain(folder / "server.pem")
        self.trust.load_verify_locations(cadata=certificate.decode())
        super().__init__()

    @property
    def origin(self):
        return f"https://127.0.0.1:{self.port}"

    def serve(self, connection):
        with self._context.wrap_socket(connection, server_side=True) as secured:
            self._sockets.add(secured)
            super().serve(secured)
