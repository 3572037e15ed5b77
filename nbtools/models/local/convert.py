"""Turn a SmolLM model's BF16 safetensors into a Q8_0 GGUF file, one tensor at a time.

A GGUF file starts with the model's settings, its vocabulary and an index of its tensors, and only
then has their data. So the tensors are visited twice: once to describe them, and once to convert
and write each. Only one is ever in memory.
"""

import json
import math
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

Quant = gguf.GGMLQuantizationType

SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json")

# For each architecture, llama.cpp's name for the way in which its tokenizer splits text.
_PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "smaug-bpe"}


def convert(folder: Path, target: Path, progress: Callable[[float], None]) -> None:
    """Write the model in `folder` to `target`, reporting the fraction done."""
    config = json.loads((folder / "config.json").read_bytes())
    tensors: dict[str, LocalTensor] = {}
    for weights in sorted(folder.glob("*.safetensors")):
        tensors |= SafetensorsLocal(weights).tensors
    with closing(gguf.GGUFWriter(target, config["model_type"])) as writer:
        _add_sizes(writer, config)
        _add_vocabulary(writer, folder)
        _add_index(writer, tensors, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()

        total_bytes = sum(tensor.data_range.size for tensor in tensors.values())
        done_bytes = 0
        for name, tensor in tensors.items():
            progress(done_bytes / total_bytes)
            writer.write_tensor_data(_convert_tensor(name, tensor, config))
            done_bytes += tensor.data_range.size


def _add_index(
    writer: gguf.GGUFWriter, tensors: dict[str, LocalTensor], config: dict[str, Any]
) -> None:
    """Describe each tensor as it will be written, under llama.cpp's name for it."""
    # SmolLM3 has the same tensors as Llama.
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in tensors.items():
        renamed = names.get_name(name, try_suffixes=[".weight"])
        if renamed is None or tensor.dtype != "BF16":
            raise ValueError(f"unexpected {tensor.dtype} tensor {name}")
        quant = _quant(tensor)
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, quant))
        writer.add_tensor_info(renamed, tensor.shape, np.dtype(np.float32), size, quant)


def _convert_tensor(name: str, tensor: LocalTensor, config: dict[str, Any]) -> NDArray[Any]:
    values = gguf.dequantize(tensor.mmap_bytes(), Quant.BF16).reshape(tensor.shape)
    if name.endswith("q_proj.weight"):
        values = _interleave(values, config["num_attention_heads"])
    elif name.endswith("k_proj.weight"):
        values = _interleave(values, config["num_key_value_heads"])
    return gguf.quantize(values, _quant(tensor))


def _quant(tensor: LocalTensor) -> Quant:
    """The type to store a tensor in. Vectors are small, and keep their full precision."""
    if len(tensor.shape) == 1:
        return Quant.F32
    return Quant.Q8_0


def _interleave(rows: NDArray[Any], heads: int) -> NDArray[Any]:
    """Alternate the two halves of each head's rows: llama.cpp's RoPE rotates adjacent pairs."""
    halves = rows.reshape(heads, 2, -1, rows.shape[1])
    return halves.swapaxes(1, 2).reshape(rows.shape)


def _add_sizes(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {text: token["id"] for text, token in added.items()}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZERS[writer.arch])
    writer.add_token_list(tokens)
    writer.add_token_types([_token_type(added.get(token)) for token in tokens])

    vocabulary = gguf.SpecialVocab(folder, load_merges=True)
    vocabulary.add_special_token["bos"] = False
    vocabulary.add_to_gguf(writer, quiet=True)


def _token_type(added: dict[str, Any] | None) -> gguf.TokenType:
    """A token's type, from its entry among the added tokens if it has one."""
    if added is None:
        return gguf.TokenType.NORMAL
    if added["special"]:
        return gguf.TokenType.CONTROL
    return gguf.TokenType.USER_DEFINED
