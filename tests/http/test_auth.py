import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.loopback import LoopbackServer, Response
from tests.support.tokens import JWT_SECRET, token
from threadkeep.errors import Misconfigured, Unauthenticated, Unavailable
from threadkeep.http.auth import Verifier
from threadkeep.identity import Caller
from threadkeep.settings import Settings

GOOD = {"aud": "app", "iss": "https://idp.example", "org": "a"}
STRICT = {"jwt_audience": "app", "jwt_issuer": "https://idp.example", "tenant_claim": "org"}


def test_a_bad_token_gets_401_that_names_the_cause(serve):
    app = serve(**STRICT)
    anonymous = app.client(None)
    for change, names in [
        ({"exp": 1}, "expired"),
        ({"exp": None}, "exp"),
        ({"secret": None}, "alg"),
        ({"secret": "x" * 32}, "Signature"),
        ({"aud": "other"}, "audience"),
        ({"aud": None}, "audience"),
        ({"iss": "https://other.example"}, "issuer"),
        ({"org": None}, "org"),
        ({"nbf": time.time() + 600}, "not yet"),
    ]:
        reply = anonymous.get(
            "/approvals", headers={"Authorization": f"Bearer {token('a', **GOOD | change)}"}
        )
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer"), change
        assert names in reply.json()["detail"]
    for header in ["", "Basic abc", "Bearer", "Bearer a.b.c", "Bearer \xe9".encode("latin-1")]:
        assert anonymous.post("/chat/ask", content=b"{", headers={"Authorization": header}).status_code == 401
    assert app.client("a", **GOOD).get("/approvals").status_code == 200


def test_x_api_key_carries_a_token_unless_authorization_does(app):
    app.client("ana").post("/threads", json={"thread_id": "hers"})
    anonymous, ana = app.client(None), token("ana")
    for headers, status in [
        ({"X-Api-Key": ana}, 200),
        ({"X-Api-Key": f"Bearer {ana}"}, 200),
        ({"X-Api-Key": token("ben")}, 404),
        ({"X-Api-Key": token("ana", exp=1)}, 401),
        ({"X-Api-Key": token("ana", secret="x" * 32)}, 401),
        ({"X-Api-Key": ""}, 401),
        ({"X-Api-Key": "lsv2_from_the_environment", "Authorization": f"Bearer {ana}"}, 200),
        ({"X-Api-Key": ana, "Authorization": "Bearer a.b.c"}, 401),
    ]:
        assert anonymous.get("/threads/hers", headers=headers).status_code == status, headers


def test_only_the_listed_routes_are_public(app):
    anonymous = app.client(None)
    for path, methods in anonymous.get("/openapi.json").json()["paths"].items():
        for method in methods:
            expected = 200 if path in ("/ok", "/info") else 401
            assert (
                anonymous.request(method, path.replace("{", "").replace("}", "")).status_code == expected
            ), path
    assert anonymous.get("/docs").status_code == 200


def test_claims_become_a_caller():
    verifier = Verifier(Settings(jwt_secret=JWT_SECRET, jwt_audience="app"))

    def caller(user="用户|*.%", **claims):
        return verifier.caller(f"bearer {token(user, client_id='app', **claims)}")

    assert caller() == Caller("用户|*.%")
    assert caller(email="a@example.com", email_verified="true").email == "a@example.com"
    assert caller(email="a@example.com", email_verified="false").email is None
    assert (
        caller(scope="read threadkeep-operator").operator and caller(groups=["threadkeep-operator"]).operator
    )
    assert not caller(scope="threadkeep-operators").operator
    for user in ("", "a\x00", 5):
        with pytest.raises(Unauthenticated):
            caller(user)


def test_the_api_refuses_to_start_with_no_way_to_verify():
    with pytest.raises(Misconfigured, match="JWT_SECRET"):
        Verifier(Settings())


class Provider(LoopbackServer):
    key = rsa.generate_private_key(65537, 2048)

    def handle(self, request):
        if request.path == "/.well-known/openid-configuration":
            return Response.json({"jwks_uri": f"{self.url}/keys"})
        public = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        return Response.json({"keys": [{**public, "kid": "one", "use": "sig"}]})


def test_an_issuer_is_enough_to_find_the_keys():
    with Provider() as provider:
        settings = Settings(jwt_issuer=provider.url)
        claims = {"sub": "alice", "iss": provider.url, "exp": time.time() + 600}

        def signed(key, algorithm="RS256", kid="one"):
            return f"Bearer {jwt.encode(claims, key, algorithm, {'kid': kid})}"

        verifier = Verifier(settings)
        assert verifier.caller(signed(provider.key)).user == "alice"
        other = rsa.generate_private_key(65537, 2048)
        for header in (
            signed(other),
            signed(other, kid="two"),
            signed(JWT_SECRET, "HS256"),
            signed(None, "none"),
        ):
            with pytest.raises(Unauthenticated):
                verifier.caller(header)
    with pytest.raises(Unavailable):
        Verifier(settings).caller(signed(provider.key))
