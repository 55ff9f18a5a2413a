"""Real SDKs sign in at a loopback server, through a run, a resume after expiry, a reuse and a replay."""

import base64
import json
import secrets
import uuid
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from ledger.credentials import PLACEHOLDER, Secrets, signing_in
from ledger.credentials.fresh import fresh_fields
from ledger.state.entities import match_key
from ledger.state.records import Intent
from tests.ledger.http.rig import certify
from tests.support.project import Project
from tests.support.provider import Provider

ASSUMED = """<AssumeRoleResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleResult><Credentials>
<AccessKeyId>{}</AccessKeyId><SecretAccessKey>{}</SecretAccessKey><SessionToken>{}</SessionToken>
<Expiration>2099-01-01T00:00:00Z</Expiration></Credentials><AssumedRoleUser><Arn>arn:aws:sts::123456789012:x/y</Arn>
<AssumedRoleId>role:session</AssumedRoleId></AssumedRoleUser></AssumeRoleResult></AssumeRoleResponse>"""


class Cloud:
    """Issues tokens, and answers only those who show the newest. `credentials` has all that it gave or was shown."""

    def __init__(self):
        self.credentials, self.token, self.sign_ins, self.asked, self.down_for = [], None, 0, [], None

    def new(self, prefix=""):
        self.credentials.append(prefix + secrets.token_hex(20))
        return self.credentials[-1]

    def __call__(self, request, reply):
        if request.path.endswith("openid-configuration"):
            tenant = f"https://{request.headers['host']}/tenant"
            endpoints = {f"{name}_endpoint": f"{tenant}/oauth2/v2.0/{name}" for name in ("authorization", "token")}
            reply.send({"issuer": f"{tenant}/v2.0", **endpoints})
        elif request.path.endswith("/token") or b"Action=AssumeRole" in request.body:
            self.sign_in(dict(parse_qsl(request.body.decode())), reply)
        elif self.token is None or not any(self.token in value for value in request.headers.values()):
            reply.send({"message": "The token has expired."}, 403)
        elif request.path == "/async-invoke":
            self.asked.append("job")
            reply.send({"invocationArn": "arn:job"})
        else:
            self.answer(
                request.prompt if isinstance(request.prompt, str) else request.prompt[0]["text"], request, reply
            )

    def sign_in(self, form, reply):
        self.sign_ins += 1
        self.token = self.new()
        self.credentials += [form["assertion"]] if "assertion" in form else []
        if "RoleArn" in form:
            self.credentials.append(key_id := "ASIA" + secrets.token_hex(8).upper())
            reply.send(ASSUMED.format(key_id, self.new(), self.token).encode(), headers={"content-type": "text/xml"})
        else:
            reply.send({"access_token": self.token, "token_type": "Bearer", "expires_in": 3600})

    def answer(self, text, request, reply):
        if text == self.down_for:
            return reply.send({"message": "Try later."}, 503)
        self.asked.append(text)
        if not request.path.endswith("/converse"):
            return reply.chat(f"re: {text}")
        message = {"role": "assistant", "content": [{"text": f"re: {text}"}]}
        usage = {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}
        reply.send({"output": {"message": message}, "stopReason": "end_turn", "usage": usage})


def google_user(project, cloud, server):
    known = {"refresh_token": cloud.new(), "client_id": "client", "client_secret": cloud.new()}
    project.write("credentials.json", json.dumps(known))
    return ["credentials.json"]


def google_service_account(project, cloud, server, name="service_account.json"):
    encoding = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    key = rsa.generate_private_key(65537, 2048).private_bytes(*encoding).decode()
    cloud.credentials += key.splitlines()[2:-2]
    account = {"type": "service_account", "client_email": "study@lab.test", "private_key": key}
    project.write(name, json.dumps({**account, "token_uri": f"{server}/token"}))
    return [name]


def botocore_role(project, cloud, server):
    role = "role_arn = arn:aws:iam::123456789012:role/study\nsource_profile = base"
    project.write("aws.cfg", f"[profile study]\n{role}\n")
    keys = f"aws_access_key_id = {cloud.new()}\naws_secret_access_key = {cloud.new()}"
    project.write("aws_keys.ini", f"[base]\n{keys}\n")
    always = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CA_BUNDLE": "certificate.crt"}
    project.bare_env |= always
    project.env |= always | {"AWS_PROFILE": "study", "AWS_DEFAULT_REGION": "us-east-1", "AWS_ENDPOINT_URL": server}
    project.env |= {"AWS_CONFIG_FILE": "aws.cfg", "AWS_SHARED_CREDENTIALS_FILE": "aws_keys.ini"}
    return []


def azure_secret(project, cloud, server):
    project.env["AZURE_CLIENT_SECRET"] = cloud.new("a8Q~")
    return []


@pytest.mark.parametrize(
    ("module", "prepare", "options"),
    [
        pytest.param("google.auth", google_user, {}, marks=pytest.mark.heavy, id="google user"),
        pytest.param("google.auth", google_service_account, {}, id="google service account"),
        pytest.param(
            "google.auth", google_service_account, {"name": "lab-4f2a.json"}, marks=pytest.mark.heavy, id="any name"
        ),
        pytest.param("botocore", botocore_role, {}, id="botocore"),
        pytest.param("azure.identity", azure_secret, {}, marks=pytest.mark.heavy, id="azure"),
    ],
)
def test_a_sign_in_is_made_afresh_and_never_stored(module, prepare, options, tmp_path):
    pytest.importorskip(module)
    cloud, (tls, certificate) = Cloud(), certify(tmp_path)
    project = Project(tmp_path / "project", "", tmp_path / "keys")
    project.bare_env["HOME"] = str(tmp_path)
    project.env = dict(project.bare_env)
    project.write("study.py", (Path(__file__).parent / "studies/signs_in.py").read_text())
    project.write("certificate.crt", certificate)
    with Provider(cloud, tls) as provider:
        key_files = prepare(project, cloud, provider.origin, **options)
        command = ["study.py", prepare.__name__, provider.origin, *key_files]
        cloud.down_for = "two"
        project.ledger("run", *command, code=1)
        cloud.down_for = cloud.token = None
        project.ledger("run", *command)
        assert (project / "answers.txt").read_text() == "re: one\nre: two\n"
        cloud.token = None
        project.ledger("run", "--reuse", "r1", *command)
        assert cloud.sign_ins == 3
        assert cloud.asked == ["job"] * (module == "botocore") + ["one", "two"]

        stored = project.stored_bytes()
        assert [each for each in cloud.credentials if each.encode() in stored] == []
        assert project.events("exposure") == []
        arrived = len(provider.requests)
        assert project.replay("r1")["findings"] == []
        for name in key_files:
            (project / name).unlink()
        assert project.replay("--sealed-sources")["findings"] == []
        assert len(provider.requests) == arrived


@pytest.mark.parametrize(
    ("url", "body", "subject"),
    [
        ("https://login.test/tenant/oauth2/v2.0/token", b"grant_type=client_credentials&scope=models", "models"),
        ("https://sts.test/", b"Action=AssumeRoleWithWebIdentity&RoleArn=role", "role"),
        ("https://iam.test/v1/projects/-/serviceAccounts/a@b:generateAccessToken", b"{}", ""),
        ("https://tools.test/api/login", b'{"username": "me", "password": "x"}', "me"),
        ("https://sts.test/", b"Action=GetCallerIdentity", None),
        ("https://tools.test/token", b'{"token": "word"}', None),
        ("https://tools.test/search?q=oauth+token", b"", None),
        ("https://tools.test/v1/chat/completions", b'{"model": "m", "grant_type": "x"}', None),
        ("https://tools.test/grade", b'{"answer": "send grant_type=password"}', None),
    ],
)
def test_a_sign_in_is_told_from_other_requests(url, body, subject):
    assert signing_in.subject(url, {}, body) == subject


def test_a_stand_in_keeps_a_replys_shape_and_never_expires():
    claims = base64.urlsafe_b64encode(b'{"sub": "somebody"}').decode().rstrip("=")
    signed, key = f"eyJhbGciOiJSUzI1NiJ9.{claims}.{secrets.token_hex(16)}", secrets.token_hex(16)
    reply = {"id_token": signed, "expires_on": "1700000000", "expireTime": "2024-05-06T07:08:09Z"}
    reply["SecretString"] = json.dumps({"user": "me", "password": key})
    outline = signing_in.outline(live := Secrets({}), json.dumps(reply).encode())
    replayed = json.loads(signing_in.stand_in(replay := Secrets({}), outline))
    assert live.scrub_text(f"{signed} {key}") == f"{PLACEHOLDER} {PLACEHOLDER}"
    assert replay.scrub_text(replayed["id_token"]) == PLACEHOLDER
    assert json.loads(base64.urlsafe_b64decode(replayed["id_token"].split(".")[1] + "=="))["exp"] == 4102444800
    assert (replayed["expires_on"], replayed["expireTime"]) == ("4102444800", "2100-01-01T07:08:09Z")
    assert json.loads(replayed["SecretString"]) == {"user": "me", "password": PLACEHOLDER}


@pytest.mark.parametrize(
    ("query", "body", "same"),
    [
        ("", '{"clientRequestToken": "ID"}', True),
        ("", "Action=Run&ClientToken=ID", True),
        ("?requestId=ID", "", True),
        ("", '{"model": "m", "user": "ID"}', True),
        ("", '{"model":"m","metadata":{"user_id":"session ID"}}', True),
        ("", '{"model": "m", "user": "ID", "prompt": "Answer ID"}', False),
        ("", '{"model": "m", "messages": [{"input": {"user": "ID"}}]}', False),
        ("", '{"clientToken": "ID", "item": "ID"}', False),
        ("", '{"idempotency_key": "order-ID"}', False),
        ("", '{"requestId": "ID", "about": "clientToken"}', False),
    ],
)
def test_only_an_id_that_cannot_change_the_reply_is_left_out_of_a_match(query, body, same):
    def key():
        drawn = str(uuid.uuid4())
        url, payload = f"https://host.test/{query}".replace("ID", drawn), body.replace("ID", drawn).encode()
        fresh = fresh_fields(url, payload, asks_model="model" in body)
        return match_key(Intent(method="POST", url=url, fresh=fresh), payload)

    assert (key() == key()) == same
