"""Formats that are not imported, and the keys that give each of them away."""

from .document import PresetError, Settings

# Several share a few keys with a format that is imported, and would be half applied.
_FORMATS = {
    "an LM Studio preset": ["operation", "inference_params", "load_params"],
    "a NovelAI preset": [
        "presetversion", "phrase_rep_pen", "tail_free_sampling", "repetition_penalty_frequency",
    ],
    "a KoboldCpp launcher file (.kcpps)": ["model_param", "gpulayers", "contextsize"],
    "a KoboldAI Lite story": ["savedsettings", "gamestarted"],
    "a character card": ["spec_version", "spec", "first_mes", "mes_example", "char_name"],
    "a lorebook": ["entries", "lorebookversion"],
    "an instruct template": ["input_sequence", "output_sequence", "instruction_template"],
    "a context template": ["story_string"],
    "a system prompt or a set of templates": ["post_history", "instruct", "sysprompt"],
    "SillyTavern's whole settings.json": ["textgenerationwebui_settings", "oai_settings"],
    "a model's config.json": ["architectures", "hidden_size", "num_hidden_layers"],
    "a tokenizer's file": ["tokenizer_class", "added_tokens_decoder", "added_tokens"],
    "a RisuAI preset": ["mainprompt"],
    "a preset with keys in camel case, such as Agnai's or Gemini's": [
        "topp", "topk", "minp", "repetitionpenalty", "repeatpenalty", "frequencypenalty",
        "presencepenalty", "toppsampling", "topksampling", "generationconfig",
    ],
}  # fmt: skip

IMPORTED_FORMATS = (
    "a preset from samplecord, SillyTavern or text-generation-webui, a generation_config.json, "
    "Ollama's Modelfile or options, or llama.cpp's flags or JSON"
)


def refuse_foreign(settings: Settings) -> None:
    for name, keys in _FORMATS.items():
        if any(key in settings for key in keys):
            raise PresetError(f"This is {name}, which is not imported. Use {IMPORTED_FORMATS}.")
