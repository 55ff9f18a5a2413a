import os

from common import SCHEMA, weather

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
import botocore.session

client = botocore.session.Session().create_client("bedrock-runtime", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
ask = [{"role": "user", "content": [{"text": "Hi"}]}]
print(client.converse(modelId="m", messages=ask)["output"]["message"]["content"][0]["text"])
events = client.converse_stream(modelId="m", messages=ask)["stream"]
print("".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event))
options = {
    "modelId": "m",
    "toolConfig": {"tools": [{"toolSpec": {"name": "weather", "inputSchema": {"json": SCHEMA}}}]},
}
message = client.converse(messages=ask, **options)["output"]["message"]
use = message["content"][0]["toolUse"]
result = {"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": weather(**use["input"])}]}}
turns = [*ask, message, {"role": "user", "content": [result]}]
print(client.converse(messages=turns, **options)["output"]["message"]["content"][0]["text"])
