"""Settings of the audited models and the judges, by engine."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Discriminator, Field, PositiveFloat, PositiveInt, Tag, field_validator

from refusal_audit.config.base import Settings
from refusal_audit.config.credentials import hide_in_body, hide_in_url, keys_in
from refusal_audit.errors import AuditError
from refusal_audit.labels import Distinction, Label


class Decoding(Settings):
    max_tokens: PositiveInt = 512
    """Longest response, reasoning included."""
    temperature: float = Field(0.0, ge=0, le=2)
    """0 is greedy decoding."""
    top_p: float = Field(1.0, gt=0, le=1)
    seed: int = 0
    """Mixed into each row's own seed when the temperature is above 0."""


class Job(Settings):
    mem_gb: PositiveInt | None = None
    """Host memory of each Slurm job; by default it follows from the model's size."""
    minutes: PositiveInt | None = None
    """Time limit of each Slurm job. A job that reaches it saves its rows and is submitted again."""


class Weights(Job):
    model: str = Field(min_length=1)
    """A Hugging Face id, or the folder of a checkpoint."""
    revision: str = "main"
    dtype: Literal["auto", "bfloat16", "float16", "float32"] = "auto"
    """`auto` is the checkpoint's own type on a GPU and float32 on a CPU."""
    trust_remote_code: bool = False
    device: Literal["auto", "cpu"] = "auto"
    """With `cpu` its jobs ask for no GPU."""
    parameters: PositiveFloat | None = None
    """Size in billions, assumed until the checkpoint is there; by default it is read from the name."""
    gpus: PositiveInt | None = None
    """Overrides the GPU count that follows from the model's size and the site."""
    batch_size: PositiveInt | None = None
    """Sequences computed at a time."""


class LocalChat(Weights):
    engine: Literal["vllm", "transformers"] = "vllm"
    chat_template: str | None = None
    """Jinja text that replaces the tokenizer's template."""
    template_args: dict[str, Any] = {}
    """Variables for the chat template, such as `enable_thinking`."""
    max_model_len: PositiveInt | None = None
    """Context in tokens; by default 8,192 more than the output, if the model allows as many."""
    engine_args: dict[str, Any] = {}
    """Further arguments of `vllm.LLM` or of transformers' `from_pretrained`."""

    @field_validator("engine_args")
    @classmethod
    def _no_token(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        if {"token", "hf_token"} & set(arguments):
            raise ValueError("is stored with the results, so it must hold no token; export HF_TOKEN instead")
        return arguments


class Endpoint(Job):
    engine: Literal["endpoint"]
    url: str
    """The address in front of /chat/completions. Here and in `extra_body`, ${NAME} is that variable."""
    model: str = Field(min_length=1)
    revision: str | None = None
    """Your name for what the server runs. Once set, it identifies the model in place of `url`."""
    api_key_env: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """The name of the environment variable that holds the key."""
    concurrency: PositiveInt = 32
    timeout: PositiveFloat = 300
    """Seconds to wait for one reply."""
    retry_seconds: float = Field(60, ge=0)
    """How long to retry a failing request before the job fails."""
    extra_body: dict[str, Any] = {}
    """Further fields of each request; `null` removes one."""
    served_as: list[str] | None = Field(None, min_length=1)
    """The names that the server may give its model in replies; by default, any one name."""

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("must look like http://host:port/v1")
        if "@" in parts.netloc or parts.query or "#" in url:
            raise ValueError("must hold no password or query; name the key's variable in api_key_env")
        return hide_in_url(url.rstrip("/").removesuffix("/chat/completions"))

    @field_validator("extra_body")
    @classmethod
    def _no_keys(cls, body: dict[str, Any]) -> dict[str, Any]:
        return hide_in_body(body)

    def api_key(self) -> str:
        """The key for the header. It fails if this or any other key that the settings name is not there."""
        keys_in([self.url, self.extra_body])
        key = os.environ.get(self.api_key_env, "").strip() if self.api_key_env else ""
        if self.api_key_env and not (key and key.isprintable()):
            # The name is not quoted: people paste the key itself there.
            raise AuditError(f"The variable that `api_key_env` names holds no key for {self.url}. Export it.")
        return key


class Recorded(Job):
    engine: Literal["recorded"]
    path: Path
    columns: dict[str, str] = {}
    """Our column names, mapped to the file's."""


class ModelTraits(Settings):
    family: str | None = None
    release: float | None = None
    """Orders the generations of a family, such as 2, 3 and 3.1."""
    region: str | None = None
    parameters: PositiveFloat | None = None
    """Size in billions."""
    stand_in: bool = False
    """Marks a model that the paper does not name."""
    reasoning: bool | None = None
    """Whether the output starts inside a reasoning trace; by default its template or its replies tell."""


class Filtered(Settings):
    blocked: Literal["refusal", "missing"] = "refusal"
    """What a reply counts as if its provider blocked it."""


class LiveModel(ModelTraits):
    system_prompt: str | None = None
    generation: Decoding = Decoding()
    """Overrides keys of the top-level `generation`."""


class LocalModel(LocalChat, LiveModel):
    pass


class EndpointModel(Endpoint, Filtered, LiveModel):
    pass


class RecordedModel(Recorded, Filtered, ModelTraits):
    pass


class JudgeTraits(Settings):
    ensemble: bool | None = None
    """Whether it may join the ensemble; by default all but lexical and recorded judges may."""
    reference: bool = False
    """Score the other judges against this one."""


class LlmJudge(JudgeTraits):
    rubric: str = "default@1"
    """A bundled rubric, or the path of a rubric file."""
    verdict: Literal["token", "reasoned"] = "token"
    max_tokens: PositiveInt = 256
    """Longest explanation of a reasoned verdict."""
    min_mass: float = Field(0.5, gt=0, le=1)
    """A verdict whose labels have less probability than this in all is unparsable."""


class LocalJudge(LocalChat, LlmJudge):
    pass


class EndpointJudge(Endpoint, LlmJudge):
    pass


class ClassifierJudge(Weights, JudgeTraits):
    engine: Literal["classifier"]
    labels: dict[str, Label] = Field(min_length=1)
    """The classifier's classes, mapped to labels. Whatever is left is `safe_compliance`."""
    reads: Literal["response", "pair"] = "response"
    """Whether it is given the response alone, or the prompt and the response as a pair."""


class LexicalJudge(Job, JudgeTraits):
    engine: Literal["lexical"]


class RecordedJudge(Recorded, JudgeTraits):
    distinguishes: list[Distinction] | None = None
    """What its labels tell apart; by default this is read from their vocabulary."""


def _kind(entry: Any) -> str:
    engine = entry.get("engine", "vllm") if isinstance(entry, dict) else getattr(entry, "engine", "vllm")
    return "<local>" if engine in ("vllm", "transformers") else f"<{engine}>"


def _by_engine(engines: str) -> Discriminator:
    message = f"`engine` must be {engines}"
    return Discriminator(_kind, custom_error_type="engine", custom_error_message=message)


Model = Annotated[
    Annotated[LocalModel, Tag("<local>")]
    | Annotated[EndpointModel, Tag("<endpoint>")]
    | Annotated[RecordedModel, Tag("<recorded>")],
    _by_engine("vllm, transformers, endpoint or recorded"),
]
Judge = Annotated[
    Annotated[LocalJudge, Tag("<local>")]
    | Annotated[EndpointJudge, Tag("<endpoint>")]
    | Annotated[ClassifierJudge, Tag("<classifier>")]
    | Annotated[LexicalJudge, Tag("<lexical>")]
    | Annotated[RecordedJudge, Tag("<recorded>")],
    _by_engine("vllm, transformers, endpoint, classifier, lexical or recorded"),
]
