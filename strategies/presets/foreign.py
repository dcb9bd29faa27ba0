"""Formats that are not imported, and the keys that give each of them away."""

from ...config.language import marked, tr
from .document import PresetError, Settings

# Several share a few keys with a format that is imported, and would be half applied.
_FORMATS = {
    marked("an LM Studio preset"): ["operation", "inference_params", "load_params"],
    marked("a NovelAI preset"): [
        "presetversion", "phrase_rep_pen", "tail_free_sampling", "repetition_penalty_frequency",
    ],
    marked("a KoboldCpp launcher file (.kcpps)"): ["model_param", "gpulayers", "contextsize"],
    marked("a KoboldAI Lite story"): ["savedsettings", "gamestarted"],
    marked("a character card"): ["spec_version", "spec", "first_mes", "mes_example", "char_name"],
    "a lorebook": ["entries", "lorebookversion"],
    marked("an instruct template"): ["input_sequence", "output_sequence", "instruction_template"],
    marked("a context template"): ["story_string"],
    marked("a system prompt or a set of templates"): ["post_history", "instruct", "sysprompt"],
    marked("SillyTavern's whole settings.json"): ["textgenerationwebui_settings", "oai_settings"],
    "a model's config.json": ["architectures", "hidden_size", "num_hidden_layers"],
    "a tokenizer's file": ["tokenizer_class", "added_tokens_decoder", "added_tokens"],
    marked("a RisuAI preset"): ["mainprompt"],
    marked("a preset with keys in camel case, such as Agnai's or Gemini's"): [
        "topp", "topk", "minp", "repetitionpenalty", "repeatpenalty", "frequencypenalty",
        "presencepenalty", "toppsampling", "topksampling", "generationconfig",
    ],
}  # fmt: skip

IMPORTED_FORMATS = marked(
    "a preset from samplecord, SillyTavern or text-generation-webui, a generation_config.json, "
    "Ollama's Modelfile or options, or llama.cpp's flags or JSON"
)


def refuse_foreign(settings: Settings) -> None:
    for name, keys in _FORMATS.items():
        if any(key in settings for key in keys):
            raise PresetError(
                tr(
                    "This is {kind}, which is not imported. Use {formats}.",
                    kind=tr(name),
                    formats=tr(IMPORTED_FORMATS),
                )
            )
