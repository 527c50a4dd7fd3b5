"""Tiny random encoders in the folders that transformers saves, written without PyTorch.

They have the real patch sizes, so a side gives the real grid. Patches that look alike get like
tokens, and different texts different vectors, but a text has nothing to do with an image.
"""

import json
import string

import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer, models, processors

WIDTH, DEPTH, HEADS = 32, 2, 2
_SIZES = {"hidden_size": WIDTH, "num_hidden_layers": DEPTH, "num_attention_heads": HEADS}
LETTERS = ["</s>", "<unk>", " ", *string.ascii_lowercase, *string.digits]


class _Weights(dict):
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def noise(self, name, *shape, scale=0.1, mean=0.0):
        self[name] = self.rng.normal(mean, scale, shape).astype(np.float32)

    def linear(self, name, outputs, *inputs):
        self.noise(f"{name}.weight", outputs, *inputs, scale=np.prod(inputs) ** -0.5)
        self.noise(f"{name}.bias", outputs)

    def norm(self, name):
        self.noise(f"{name}.weight", WIDTH, mean=1)
        self.noise(f"{name}.bias", WIDTH)

    def mlp(self, name):
        self.linear(f"{name}.mlp.fc1", 2 * WIDTH, WIDTH)
        self.linear(f"{name}.mlp.fc2", WIDTH, 2 * WIDTH)

    def save(self, folder, **configs):
        folder.mkdir(parents=True, exist_ok=True)
        safetensors.numpy.save_file(dict(self), folder / "model.safetensors", {"format": "pt"})
        for name, content in configs.items():
            (folder / f"{name}.json").write_text(json.dumps(content))
        return folder


def write_dinov2(folder, registers=4, seed=0, patch=14):
    weights, cells = _Weights(seed), 16
    weights.linear("embeddings.patch_embeddings.projection", WIDTH, 3, patch, patch)
    weights.noise("embeddings.cls_token", 1, 1, WIDTH, scale=1)
    weights.noise("embeddings.mask_token", 1, WIDTH)
    weights.noise("embeddings.position_embeddings", 1, 1 + cells**2, WIDTH)
    weights.norm("layernorm")
    for layer in (f"encoder.layer.{index}" for index in range(DEPTH)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            weights.linear(f"{layer}.attention.{name}", WIDTH, WIDTH)
        weights.mlp(layer)
        for number in (1, 2):
            weights.norm(f"{layer}.norm{number}")
            weights.noise(f"{layer}.layer_scale{number}.lambda1", WIDTH, mean=0.3)
    config = {"model_type": "dinov2", "patch_size": patch, "image_size": cells * patch}
    if registers:
        weights.noise("embeddings.register_tokens", 1, registers, WIDTH, scale=1)
        config |= {"model_type": "dinov2_with_registers", "num_register_tokens": registers}
    return weights.save(
        folder,
        config=config | _SIZES | {"mlp_ratio": 2},
        preprocessor_config={"image_mean": [0.5, 0.45, 0.4], "image_std": [0.2, 0.25, 0.3]},
    )


def write_siglip(folder, seed=0, side=64, patch=16):
    weights = _Weights(seed)
    for tower in ("vision_model", "text_model"):
        for layer in (f"{tower}.encoder.layers.{index}" for index in range(DEPTH)):
            for name in ("q", "k", "v", "out"):
                weights.linear(f"{layer}.self_attn.{name}_proj", WIDTH, WIDTH)
            weights.mlp(layer)
            weights.norm(f"{layer}.layer_norm1")
            weights.norm(f"{layer}.layer_norm2")
    weights.linear("vision_model.embeddings.patch_embedding", WIDTH, 3, patch, patch)
    weights.noise("vision_model.embeddings.position_embedding.weight", (side // patch) ** 2, WIDTH)
    weights.norm("vision_model.post_layernorm")
    head = "vision_model.head"
    weights.noise(f"{head}.probe", 1, 1, WIDTH, scale=1)
    weights.noise(f"{head}.attention.in_proj_weight", 3 * WIDTH, WIDTH, scale=WIDTH**-0.5)
    weights.noise(f"{head}.attention.in_proj_bias", 3 * WIDTH)
    weights.linear(f"{head}.attention.out_proj", WIDTH, WIDTH)
    weights.norm(f"{head}.layernorm")
    weights.mlp(head)
    weights.noise("text_model.embeddings.token_embedding.weight", len(LETTERS), WIDTH)
    weights.noise("text_model.embeddings.position_embedding.weight", 64, WIDTH)
    weights.norm("text_model.final_layer_norm")
    weights.linear("text_model.head", WIDTH, WIDTH)
    weights.noise("logit_scale", 1, mean=3)
    weights.noise("logit_bias", 1, mean=-5)
    sizes = _SIZES | {"intermediate_size": 2 * WIDTH}
    weights.save(
        folder,
        config={
            "model_type": "siglip",
            "vision_config": sizes | {"image_size": side, "patch_size": patch},
            "text_config": sizes | {"vocab_size": len(LETTERS)},
        },
        preprocessor_config={"size": {"height": side, "width": side}, "resample": 3},
        tokenizer_config={"pad_token": "</s>"},
    )
    numbers = {letter: number for number, letter in enumerate(LETTERS)}
    tokenizer = Tokenizer(models.BPE(numbers, [], unk_token="<unk>"))
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 0)])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def photos(count, height=40, width=52, seed=0):
    """Blocks of colour, as uint8 [count, height, width, 3]."""
    blocks = np.random.default_rng(seed).integers(0, 256, (count, height, width, 3), np.uint8)
    return blocks[:, np.arange(height) // 8][:, :, np.arange(width) // 8]
