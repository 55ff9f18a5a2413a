"""Write a Llama-architecture checkpoint from Hugging Face as the GGUF file that llama.cpp reads."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from seals.errors import Unusable


def convert(checkpoint: Path, target: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    _add_tokenizer(writer, checkpoint)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, weights in _tensors(checkpoint / "model.safetensors"):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = weights[_rotary_order(len(weights), head_size)]
        precision = np.float16 if weights.ndim > 1 else np.float32  # llama.cpp wants its norms in full
        writer.add_tensor(f"{names[name.removesuffix('.weight')]}.weight", weights.astype(precision))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    by_id = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for token in tokenizer["added_tokens"]:
        kinds[token["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer)


def _rotary_order(rows: int, head_size: int) -> list[int]:
    """Hugging Face rotates row i of a head with row i + half. llama.cpp rotates neighbours."""
    half = head_size // 2
    return [head + i + side for head in range(0, rows, head_size) for i in range(half) for side in (0, half)]


def _tensors(path: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    """Read a safetensors file by hand, because NumPy has no bfloat16 for the library to return."""
    with path.open("rb") as file:
        table = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
        for name, entry in table.items():
            if name == "__metadata__":
                continue
            if entry["dtype"] != "BF16":
                raise Unusable(f"{path} holds {entry['dtype']} weights. Use a checkpoint in bfloat16.")
            start, end = entry["data_offsets"]
            file.seek(data_start + start)
            upper_halves = np.frombuffer(file.read(end - start), "<u2").astype(np.uint32)
            yield name, np.left_shift(upper_halves, 16).view(np.float32).reshape(entry["shape"])
