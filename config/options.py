"""The config keys of a model that runs in our own engine."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MOST_PICTURES = 64


class ModelOptions(BaseModel):
    """What the worker needs in order to load and run one model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: str = Field(
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        min_length=1,
        description="A hub id, a model's folder, a GGUF file, or OWNER/REPO:Q4_K_M",
    )
    device: str = Field(
        "auto",
        pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$",
        description="auto, cpu, mps, cuda or cuda:N",
    )
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        "auto", description="auto is float32 on a CPU and 16-bit on a GPU"
    )
    context_tokens: int = Field(
        4096,
        ge=64,
        le=1_048_576,
        description="Tokens for prompt and reply together, or the model's window if smaller",
    )
    parallel_replies: int = Field(8, ge=1, le=256, description="Replies generated at once")
    cache_megabytes: float = Field(
        512,
        ge=0,
        le=1_048_576,
        description="KV cache that is kept for prompt prefixes, in MiB; 0 turns it off",
    )
    kept_logits_megabytes: float = Field(
        256,
        ge=0,
        le=1_048_576,
        description="Logits that are kept for the playground's sliders, in MiB",
    )
    chunk_tokens: int = Field(
        128,
        ge=1,
        le=8192,
        description="Prompt tokens that are prefilled between two tokens of other replies",
    )
    speculate: bool = Field(
        True, description="Use speculative decoding, with n-gram drafts from the context"
    )
    forward_pass: Literal["auto", "torch", "transformers", "llama.cpp"] = Field(
        "auto", description="auto is the fastest that works; torch does without the C kernel"
    )
    weights: Annotated[
        Literal["stored", "q8_0", "q4_0"], BeforeValidator(lambda text: str(text).lower())
    ] = Field(
        "stored",
        description="Quantise a checkpoint for the CPU: faster and smaller, but less exact",
    )
    int8_weights: bool = Field(False, description='The older name of weights = "q8_0"')
    check_memory: bool = Field(
        True, description="Refuse a model that will not fit in memory, before it is downloaded"
    )
    max_pictures: int = Field(
        10,
        ge=0,
        le=MOST_PICTURES,
        description="Pictures in one prompt, for a model that can see; 0 turns pictures off",
    )
    picture_size: int = Field(
        0,
        ge=0,
        le=4096,
        description="Pixels to a side at which pictures are read; 0 is 512 on a CPU, and the "
        "model's own size on a GPU",
    )
    threads: int = Field(
        0, ge=0, le=256, description="CPU threads; 0 follows the cores and a container's limit"
    )
    step_timeout: float = Field(
        10, ge=0.5, le=3600, description="Seconds that a sampling step may take for one token"
    )
    sampling_seconds: float = Field(
        1800,
        gt=0,
        description="Seconds that the sampling steps may take in all for one reply",
    )
    template_arguments: dict[str, Any] = Field(
        default={}, description="Extra arguments for the chat template"
    )

    @property
    def cache_bytes(self) -> int:
        return int(self.cache_megabytes * 2**20)

    @property
    def block_format(self) -> Literal["Q8_0", "Q4_0"] | None:
        """What a checkpoint's weights are to be quantised to, if anything."""
        if self.weights == "q4_0":
            return "Q4_0"
        return "Q8_0" if self.weights == "q8_0" or self.int8_weights else None

    def model_options(self) -> "ModelOptions":
        """A copy with these keys alone, without those that a subclass adds."""
        return ModelOptions(**{key: getattr(self, key) for key in ModelOptions.model_fields})
