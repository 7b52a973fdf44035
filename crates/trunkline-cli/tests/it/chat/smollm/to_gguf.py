"""Downloads SmolLM2 (Llama architecture, bf16) and converts it to a Q8_0 GGUF file, without torch.

usage: to_gguf.py OUT.gguf
"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download(name: str) -> bytes:
    return Path(hf_hub_download(MODEL, name)).read_bytes()


config = json.loads(download("config.json"))
tokenizer = json.loads(download("tokenizer.json"))
tokenizer_config = json.loads(download("tokenizer_config.json"))
heads, kv_heads, layers = (
    config["num_attention_heads"],
    config["num_key_value_heads"],
    config["num_hidden_layers"],
)

writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_name(MODEL)
writer.add_block_count(layers)
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads)
writer.add_head_count_kv(kv_heads)
writer.add_rope_freq_base(config["rope_theta"])
writer.add_rope_dimension_count(config["hidden_size"] // heads)
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)

vocabulary = tokenizer["model"]["vocab"]
tokens = sorted(vocabulary, key=vocabulary.get)
special = {token["content"] for token in tokenizer["added_tokens"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types(
    [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
)
writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(tokenizer_config["chat_template"])

raw = download("model.safetensors")
body = 8 + struct.unpack("<Q", raw[:8])[0]
names, q8 = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers), gguf.GGMLQuantizationType.Q8_0
for key, entry in json.loads(raw[8:body]).items():
    if key == "__metadata__":
        continue
    assert entry["dtype"] == "BF16"
    start, end = entry["data_offsets"]
    halves = np.frombuffer(raw, "<u2", (end - start) // 2, body + start)
    tensor = (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])
    # llama.cpp wants each head's rotary pairs interleaved.
    if rotated := heads if "q_proj" in key else kv_heads if "k_proj" in key else 0:
        tensor = tensor.reshape(rotated, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    name = names.get_name(key, try_suffixes=(".weight",))
    if tensor.ndim == 1:
        writer.add_tensor(name, tensor)
    else:
        writer.add_tensor(name, gguf.quants.quantize(tensor, q8), raw_dtype=q8)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
