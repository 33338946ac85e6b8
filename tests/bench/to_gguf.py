"""Writes a Llama checkpoint of Hugging Face's as llama.cpp's Q4_0, without a tokenizer."""

import ctypes
import json
from pathlib import Path

import gguf
import llama_cpp
from safetensors.torch import load_file


def write_gguf(checkpoint: Path, path: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_text())
    layers, heads, shared_heads = (
        config[f"num_{key}"] for key in ("hidden_layers", "attention_heads", "key_value_heads")
    )
    floats = path.with_suffix(".f32")
    writer = gguf.GGUFWriter(floats, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in load_file(checkpoint / "model.safetensors").items():
        values = tensor.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, and not a head's halves
            halves = values.reshape(heads if "q_proj" in name else shared_heads, 2, -1, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
    if llama_cpp.llama_model_quantize(bytes(floats), bytes(path), ctypes.byref(settings)):
        raise OSError(f"llama.cpp cannot quantize {floats}")
    floats.unlink()
