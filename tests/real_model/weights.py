"""Turns SmolLM2 or SmolLM3 from its publisher's safetensors into llama.cpp's GGUF.

llama.cpp's own converter is on neither PyPI nor conda-forge, and needs PyTorch.
"""

import json
from pathlib import Path

import gguf
import numpy
import safetensors
from huggingface_hub import snapshot_download

FILES = ["config.json", "tokenizer.json", "model*.safetensors"]
# What llama.cpp calls the way in which each type of model splits text.
SPLITTERS = {"llama": "smollm", "smollm3": "llama-bpe"}
# conda-forge builds llama.cpp without AVX, and 4-bit weights are then several times slower than these.
QUANTIZATION = gguf.GGMLQuantizationType.Q8_0


def convert(repository, out):
    source = Path(snapshot_download(repository, allow_patterns=FILES))
    config = json.loads((source / "config.json").read_text())
    writer = gguf.GGUFWriter(out, config["model_type"])
    _add_shape(writer, config)
    _add_tokenizer(writer, config, json.loads((source / "tokenizer.json").read_text()))
    for file in sorted(source.glob("model*.safetensors")):
        _add_tensors(writer, config, file)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer, config, tokenizer):
    added = {each["content"]: each["id"] for each in tokenizer["added_tokens"]}
    vocabulary, special = tokenizer["model"]["vocab"] | added, set(added.values())
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(SPLITTERS[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if vocabulary[each] in special else gguf.TokenType.NORMAL for each in tokens]
    )
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_tensors(writer, config, file):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    tensors = safetensors.deserialize(file.read_bytes())
    while tensors:
        name, tensor = tensors.pop()
        assert tensor["dtype"] == "BF16", f"{name} is {tensor['dtype']}"
        raw = numpy.frombuffer(tensor["data"], numpy.uint8)
        values = gguf.dequantize(raw, gguf.GGMLQuantizationType.BF16).reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):
            # Transformers rotates a head's two halves against each other; llama.cpp rotates neighbouring pairs.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = QUANTIZATION if values.ndim > 1 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(
            names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(values, kind), raw_dtype=kind
        )
