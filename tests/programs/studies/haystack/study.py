import json
from pathlib import Path

from haystack import Document, Pipeline
from haystack.components.builders import ChatPromptBuilder
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.dataclasses import ChatMessage
from haystack.document_stores.in_memory import InMemoryDocumentStore

store = InMemoryDocumentStore()
store.write_documents([Document(content=f"The number {n} is small.") for n in range(5)])
store.save_to_disk("store.json")
template = [ChatMessage.from_user("{% for each in documents %}{{ each.content }} {% endfor %}{{ question }}")]
pipeline = Pipeline()
pipeline.add_component("retriever", InMemoryBM25Retriever(store, top_k=2))
pipeline.add_component("prompt", ChatPromptBuilder(template, required_variables="*"))
pipeline.add_component("model", OpenAIChatGenerator(model="gpt-4o-mini"))
pipeline.connect("retriever", "prompt.documents")
pipeline.connect("prompt", "model")
questions = [f"What is {n} + 4?" for n in range(4)]
runs = [pipeline.run({"retriever": {"query": each}, "prompt": {"question": each}}) for each in questions]
Path("results.json").write_text(json.dumps([run["model"]["replies"][0].text for run in runs]))
