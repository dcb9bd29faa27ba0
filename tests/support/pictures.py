"""Picture files, and a tiny random vision model of each family with its processor."""

import io

import torch
import transformers
from PIL import Image

from samplecord.config.pictures import read_picture
from support.models import family_tokenizer

SMOL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def noise(seed, size=(40, 30)):
    pixels = torch.randint(
        256, (size[1], size[0], 3), generator=torch.Generator().manual_seed(seed)
    )
    return Image.fromarray(pixels.to(torch.uint8).numpy())


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def picture(seed, size=(40, 30)):
    return read_picture(saved(noise(seed, size)))


def _template(mark):
    return (
        "{% for message in messages %}<|start|>{{ message.role }}\n"
        "{% for part in message.content %}"
        f"{{{{ part.text if part.type == 'text' else '{mark}' }}}}"
        "{% endfor %}<|end|>{% endfor %}<|start|>assistant\n"
    )


def _tokenizer(*special, **named):
    tokenizer = family_tokenizer(special=["<|start|>", "<|end|>", *special, *named.values()])
    tokenizer._set_model_specific_special_tokens(named)
    return tokenizer


def _text(tokenizer, kind, **more):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 8}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}
    tokens = {"bos_token_id": None, "pad_token_id": 0, "vocab_size": len(tokenizer)}
    tokens["eos_token_id"] = tokenizer.convert_tokens_to_ids("<|end|>")
    return {"model_type": kind, "max_position_embeddings": 2048} | sizes | tokens | more


_VISION = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1}
_VISION |= {"num_attention_heads": 2, "image_size": 16, "patch_size": 4, "initializer_range": 0.2}


def _without_video(processor):
    parts = classmethod(lambda _: ["image_processor", "tokenizer"])
    return type(processor.__name__, (processor,), {"get_attributes": parts})


def _idefics3(kind):
    tokenizer = _tokenizer("<image>", "<fake_token_around_image>", "<end_of_utterance>")
    sizes = {"size": {"longest_edge": 32}, "max_image_size": {"longest_edge": 16}}
    settings = {"image_seq_len": 4, "chat_template": _template("<image>")}
    if kind == "idefics3":
        images = transformers.Idefics3ImageProcessorPil(**sizes)
        processor = transformers.Idefics3Processor(images, tokenizer, **settings)
    else:
        images = transformers.SmolVLMImageProcessorPil(**sizes)
        made = _without_video(transformers.SmolVLMProcessor)
        processor = made(images, tokenizer, None, **settings)
    config = {"text_config": _text(tokenizer, "llama"), "vision_config": _VISION, "scale_factor": 2}
    return processor, config | {"image_token_id": processor.image_token_id, "pad_token_id": 0}


def _llava(kind):
    tokenizer = _tokenizer("<image>")
    images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16)
    processor = transformers.LlavaProcessor(
        images, tokenizer, 4, "default", _template("<image>"), num_additional_image_tokens=1
    )
    vision = _VISION | {"model_type": "clip_vision_model", "num_hidden_layers": 2}
    config = {"text_config": _text(tokenizer, "llama"), "vision_config": vision}
    return processor, config | {"image_token_index": processor.image_token_id}


def _gemma3(kind):
    tokenizer = _tokenizer(boi_token="<boi>", eoi_token="<eoi>", image_token="<soft>")
    images = transformers.Gemma3ImageProcessorPil(size={"height": 16, "width": 16})
    processor = transformers.Gemma3Processor(images, tokenizer, _template("<boi>"), 4)
    layers = {"sliding_window": 20, "layer_types": ["sliding_attention", "full_attention"]}
    config = {"text_config": _text(tokenizer, "gemma3_text", **layers), "vision_config": _VISION}
    ids = {f"{name}_index": getattr(tokenizer, f"{name}_id") for name in ("boi_token", "eoi_token")}
    ids["image_token_index"] = tokenizer.image_token_id
    return processor, config | ids | {"mm_tokens_per_image": 4}


def _qwen(kind):
    marks = {"vision_start": "<|vision_start|>", "image": "<|image_pad|>"}
    marks |= {"vision_end": "<|vision_end|>", "video": "<|video_pad|>"}
    tokenizer = _tokenizer(*marks.values())
    size = {"shortest_edge": 8 * 8, "longest_edge": 32 * 32}
    images = transformers.Qwen2VLImageProcessorPil(size=size, patch_size=4)
    name = {"qwen2_vl": "Qwen2VL", "qwen2_5_vl": "Qwen2_5_VL", "qwen3_vl": "Qwen3VL"}[kind]
    template = _template("<|vision_start|><|image_pad|><|vision_end|>")
    made = _without_video(getattr(transformers, f"{name}Processor"))
    processor = made(images, tokenizer, chat_template=template)
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    vision = {"depth": 2, "num_heads": 2, "patch_size": 4, "initializer_range": 0.2}
    sizes = {"hidden_size": 16, "intermediate_size": 32, "out_hidden_size": 32}
    vision |= {
        "qwen2_vl": {"embed_dim": 16, "hidden_size": 32},
        "qwen2_5_vl": sizes | {"window_size": 16, "fullatt_block_indexes": [1]},
        "qwen3_vl": sizes | {"num_position_embeddings": 16, "deepstack_visual_indexes": [0]},
    }[kind]
    ids = {f"{key}_token_id": tokenizer.convert_tokens_to_ids(mark) for key, mark in marks.items()}
    text = _text(tokenizer, f"{kind}_text", rope_parameters=rope)
    return processor, {"text_config": text, "vision_config": vision} | ids


_MAKERS = {"idefics3": _idefics3, "smolvlm": _idefics3, "llava": _llava}
_MAKERS |= {"gemma3": _gemma3, "qwen2_vl": _qwen, "qwen2_5_vl": _qwen, "qwen3_vl": _qwen}


def save_tiny_vision_model(folder, kind="idefics3"):
    """Returns the model and its processor."""
    processor, settings = _MAKERS[kind](kind)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **settings)
    model = transformers.AutoModelForImageTextToText.from_config(config).eval()
    for weight in model.parameters():
        # Gemma's projection of pictures starts as zeros, which would hide them.
        weight.data += 0.2 * torch.randn_like(weight)
    ends = [processor.tokenizer.eos_token_id, config.text_config.eos_token_id]
    model.generation_config.eos_token_id = ends
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.requires_grad_(False), processor


def oracle(model, processor, messages, count, **settings):
    """The prompt, tokens and logits of transformers' own greedy loop. Pictures are PIL images."""
    text = processor.tokenizer.apply_chat_template(
        messages, chat_template=processor.chat_template, add_generation_prompt=True, tokenize=False
    )
    images = [part["image"] for turn in messages for part in turn["content"] if "image" in part]
    inputs = processor(text=[text], images=[images], return_tensors="pt", **settings)
    output = model.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=count,
        output_logits=True,
        return_dict_in_generate=True,
    )
    prompt = inputs["input_ids"][0].tolist()
    return prompt, output.sequences[0, len(prompt) :].tolist(), torch.cat(output.logits)
