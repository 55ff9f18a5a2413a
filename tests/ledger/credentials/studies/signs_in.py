"""Signs in with a real SDK, then asks two questions with the token. Every address is the test's own server."""

import sys

import requests

SDK, SERVER = sys.argv[1:3]
CERTIFICATE = "certificate.crt"


def body(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}


def with_google(credentials):
    from google.auth.transport.requests import AuthorizedSession, Request

    plain = requests.Session()
    plain.verify = CERTIFICATE
    session = AuthorizedSession(credentials, auth_request=Request(plain), refresh_status_codes=())

    def ask(text):
        reply = session.post(f"{SERVER}/v1/chat/completions", json=body(text), verify=CERTIFICATE)
        print("token", credentials.token)
        reply.raise_for_status()
        return reply.json()["choices"][0]["message"]["content"]

    return ask


def google_user():
    import json

    from google.oauth2.credentials import Credentials

    with open("credentials.json") as file:
        known = json.load(file)
    fields = {name: known[name] for name in ("refresh_token", "client_id", "client_secret")}
    return with_google(Credentials(None, token_uri=f"{SERVER}/token", **fields))


def google_service_account():
    from google.oauth2.service_account import Credentials

    return with_google(Credentials.from_service_account_file(sys.argv[3], scopes=["models"]))


def botocore_role():
    import botocore.config
    import botocore.session

    settings = botocore.config.Config(retries={"total_max_attempts": 1})
    client = botocore.session.get_session().create_client("bedrock-runtime", config=settings)

    def ask(text):
        reply = client.converse(modelId="m", messages=[{"role": "user", "content": [{"text": text}]}])
        return reply["output"]["message"]["content"][0]["text"]

    # The SDK draws this call's idempotency token.
    job = {"modelInput": {}, "outputDataConfig": {"s3OutputDataConfig": {"s3Uri": "s3://results"}}}
    print(client.start_async_invoke(modelId="m", **job)["invocationArn"])
    return ask


def azure_secret():
    import os

    from azure.identity import ClientSecretCredential

    credential = ClientSecretCredential(
        "tenant",
        "client",
        os.environ["AZURE_CLIENT_SECRET"],
        authority=SERVER,
        disable_instance_discovery=True,
        connection_verify=CERTIFICATE,
    )

    def ask(text):
        headers = {"Authorization": f"Bearer {credential.get_token('models/.default').token}"}
        reply = requests.post(f"{SERVER}/v1/chat/completions", json=body(text), headers=headers, verify=CERTIFICATE)
        reply.raise_for_status()
        return reply.json()["choices"][0]["message"]["content"]

    return ask


ask = globals()[SDK]()
with open("answers.txt", "w") as answers:
    for question in ("one", "two"):
        print(ask(question), file=answers)
