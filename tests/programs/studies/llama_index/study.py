import json
from pathlib import Path

from llama_index.core import SimpleDirectoryReader, StorageContext, VectorStoreIndex, load_index_from_storage

VectorStoreIndex.from_documents(SimpleDirectoryReader("data").load_data()).storage_context.persist("storage")
engine = load_index_from_storage(StorageContext.from_defaults(persist_dir="storage")).as_query_engine()
answers = [engine.query(f"What is {n} + 4?") for n in range(3)]
Path("results.json").write_text(json.dumps([[str(each), each.source_nodes[0].text] for each in answers]))
