from common import weather
from google import genai

with genai.Client() as client:
    print(client.models.generate_content(model="m", contents="Hi").text)
    print("".join(chunk.text for chunk in client.models.generate_content_stream(model="m", contents="Hi")))
    print(client.chats.create(model="m", config={"tools": [weather]}).send_message("Hi").text)
