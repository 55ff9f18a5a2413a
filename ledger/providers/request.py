"""What a request asks for: its wire format, its model, and the most that it can use."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

from msgspec import Raw, Struct, field

from ledger.providers.frames import parse
from ledger.providers.records import count, dig, name

PREAMBLE_TOKENS = 1_024  # instructions that a provider adds: for tools, and always for some models
MODELS_WITH_PREAMBLE = ("grok", "command")
ATTACHMENT_TOKENS = 8_192
TILED_IMAGE_TOKENS = 49_152  # gpt-4o-mini bills an image at some 33 times the usual count

_GEMINI = re.compile(r"/([^/]+):(generateContent|streamGenerateContent|embedContent|batchEmbedContents)$")
_BEDROCK = re.compile(r"/model/(.+)/(?:invoke|invoke-with-response-stream|converse|converse-stream)$")
_VERTEX = re.compile(r"/models/([^/]+):(?:predict|predictLongRunning|rawPredict|streamRawPredict)$")
_AZURE = re.compile(r"/openai/deployments/([^/]+)/")
_OTHER_MODEL_PATH = re.compile(
    r"(?:/v\d+/chat|/audio/(?:transcriptions|translations)|/images/(?:edits|variations)|/threads(?:/[^/]+)?/runs"
    r"|/submit_tool_outputs|:(?:predict|rawPredict|streamRawPredict))$"
)
_HOUSEKEEPING_PATH = re.compile(
    r"(?:/count[_-]tokens(?::rawPredict)?|:countTokens|/input_tokens|/(?:de)?tokenize|/apply-template"
    r"|/api/(?:show|pull|push|create|copy|delete)|/assistants(?:/[^/]+)?|/threads(?:/[^/]+/messages)?"
    r"|/cachedContents|/fileSearchStores|/vector_stores|/files|/uploads(?:/[^/]+/(?:parts|complete))?|[/:]cancel|/paths-info/[^/]+)$"
)
_ADDED_INPUT = re.compile(
    rb'"type": ?"(?:web_search|web_fetch|file_search|x_search|code_interpreter|code_execution|mcp|advisor'
    rb'|google_search|url_context)(?:_preview|_toolset)?[\d_]*"'
    rb'|"(?:google_?search|url_?context|code_?execution|file_?search|retrieval)": ?\{',
    re.IGNORECASE,
)
_IGNORES_COMPLETION_CAP = re.compile(r"//(?:api\.deepseek\.com|ollama\.com|[^/]+:11434)/")
_OLLAMA_NAME = re.compile(r"[\w.-]+:[a-z\d][\w.-]+")
_ATTACHMENT = re.compile(
    rb'"(?:url|image_url|file_id|file_url|fileUri|file_uri|data|images)": ?\[?"'
    rb"(?:(data:image/|iVBORw0KGg|/9j/|_9j_|R0lGOD)|https?:|gs:|file[-_])"
)


class Asked(Struct):
    """`format` is None if unknown. `output_cap` covers all of a request's choices; None is open-ended."""

    format: str | None = None
    model: str | None = None
    is_model: bool = False
    input_bound: int = 0
    output_cap: int | None = None
    opaque: bool = False
    """It is a POST that isn't recognised, and so may be a paid call."""
    open_input: bool = False
    """The provider adds input of its own, such as a stored conversation or the results of a search."""
    has_fallbacks: bool = False
    """Another model may answer, at a price of its own."""
    tier: str | None = None
    body: bytes = b""
    requests: "list[Asked] | None" = None
    """Those of a batch, if they are known."""


class _Body(Struct):
    model: Any = None
    # Raw leaves the long fields undecoded.
    messages: Raw = Raw()
    prompt: Raw = Raw()
    tools: Raw = Raw()
    models: Raw = Raw()  # OpenRouter's fallbacks, which may be any model
    inputs: Raw = Raw()  # Hugging Face's name for a prompt
    web_search_options: Raw = Raw()
    anthropic_version: Any = None
    service_tier: Any = None
    speed: Any = None
    previous_response_id: Any = None
    previous_interaction_id: Any = None
    conversation: Any = None
    cached_content: Any = field(default=None, name="cachedContent")
    max_tokens: Any = None
    max_gen_len: Any = None
    parameters: Any = None
    max_completion_tokens: Any = None
    max_output_tokens: Any = None
    n_predict: Any = None
    n: Any = None
    best_of: Any = None
    options: Any = None
    generation_config: Any = None
    camel_generation_config: Any = field(default=None, name="generationConfig")
    inference_config: Any = field(default=None, name="inferenceConfig")


def read_request(method: str, url: str, body: bytes, provider: str | None = None) -> Asked:
    """`provider` is the one that the protocol names for the URL's host."""
    if method.upper() != "POST":
        return Asked()
    path, is_housekeeping, model_in_path = _read_path(url)
    if is_housekeeping:
        return Asked()
    fields = parse(body, _Body) or _Body()
    deployment = None if fields.model else _AZURE.search(path)
    model = name(model_in_path or (deployment[1] if deployment else fields.model))
    wire_format = _format(path, model, fields)
    has_prompt = fields.messages or fields.prompt or bytes(fields.inputs).startswith((b'"', b'["'))
    is_model = wire_format or model or has_prompt or _OTHER_MODEL_PATH.search(path)
    if not is_model or path.endswith("/fine_tuning/jobs"):
        return Asked(input_bound=len(body), opaque=True)
    if fields.max_completion_tokens is not None and _ignores_completion_cap(url, model, provider):
        fields.max_completion_tokens = None
    return Asked(
        wire_format,
        model,
        True,
        _input_bound(body, fields, model),
        0 if wire_format == "bedrock" and "embed" in (model or "") else _output_cap(wire_format, fields),
        open_input=_provider_adds_input(fields, model),
        has_fallbacks=bool(parse(bytes(fields.models), list[Any])) if fields.models else False,
        tier=name(fields.speed or fields.service_tier),
        body=body,
    )


@lru_cache(256)
def _read_path(url: str) -> tuple[str, bool, str | None]:
    """The path, whether it is for housekeeping that costs nothing, and the model that it names."""
    path = path_of(url)
    named = _GEMINI.search(path) or _BEDROCK.search(path) or _VERTEX.search(path)
    return path, _HOUSEKEEPING_PATH.search(path) is not None, named[1] if named else None


def path_of(url: str) -> str:
    """The URL without its query."""
    return unquote(url.partition("?")[0].partition("#")[0]).rstrip("/")


def _format(path: str, model: str | None, fields: _Body) -> str | None:
    if path.endswith("/chat/completions"):
        return "chat"
    if gemini := _GEMINI.search(path):
        return "embeddings" if "mbed" in gemini[2] else "gemini"
    if fields.anthropic_version:  # Claude on Bedrock or on Vertex
        return "anthropic"
    if _BEDROCK.search(path):
        return "bedrock"
    if fields.messages and path.endswith((":rawPredict", ":streamRawPredict")):
        return "chat"
    if path.endswith("/completions"):
        return "completions"
    if path.endswith(("/embeddings", "/api/embed")):
        return "embeddings"
    if path.endswith("/responses") and (model or path.endswith("/v1/responses")):
        return "responses"
    # Services that are no model use these paths too.
    if model and path.endswith("/messages"):
        return "anthropic"
    if model and path.endswith(("/api/chat", "/api/generate")):
        return "ollama"
    if model and path.endswith("/interactions"):
        return "interactions"
    return None


def _ignores_completion_cap(url: str, model: str | None, provider: str | None) -> bool:
    """DeepSeek and Ollama take `max_completion_tokens`, and pay it no heed."""
    if provider == "deepseek" or _IGNORES_COMPLETION_CAP.search(url):
        return True
    return url.startswith("http:") and _OLLAMA_NAME.fullmatch(model or "") is not None


def _provider_adds_input(fields: _Body, model: str | None) -> bool:
    stored = fields.previous_response_id or fields.previous_interaction_id or fields.conversation
    searches = bytes(fields.web_search_options).startswith(b"{") or (model or "").endswith(":online")
    return bool(stored or fields.cached_content or searches or (fields.tools and _ADDED_INPUT.search(fields.tools)))


def _input_bound(body: bytes, fields: _Body, model: str | None) -> int:
    """A token is at least a byte, and the JSON around a message outweighs its chat template."""
    has_preamble = fields.tools or fields.models or any(word in (model or "") for word in MODELS_WITH_PREAMBLE)
    bound = len(body) + (PREAMBLE_TOKENS if has_preamble else 0)
    for attachment in _ATTACHMENT.finditer(body):
        bound += TILED_IMAGE_TOKENS if "gpt-4o-mini" in (model or "") else ATTACHMENT_TOKENS
        if attachment[1]:  # an inline image is billed by its pixels, not by its base64 text
            bound -= max(0, body.find(b'"', attachment.end()) - attachment.end())
    return bound


def _output_cap(wire_format: str | None, fields: _Body) -> int | None:
    if wire_format == "embeddings":
        return 0
    choices = [fields.n, fields.best_of]
    if wire_format in ("gemini", "interactions"):
        config = fields.camel_generation_config or fields.generation_config
        caps = [dig(config, "maxOutputTokens"), dig(config, "max_output_tokens")]
        choices = [dig(config, "candidateCount"), dig(config, "candidate_count")]
    elif wire_format == "ollama":
        caps = [dig(fields.options, "num_predict") or None]  # Ollama takes 0 as no limit
    elif wire_format == "responses":
        caps = [fields.max_output_tokens]
    else:
        caps = [fields.max_tokens, fields.max_completion_tokens, fields.n_predict, fields.max_gen_len]
        caps += [dig(fields.inference_config, "maxTokens"), dig(fields.parameters, "max_new_tokens")]
        choices.append(dig(fields.parameters, "best_of"))
    # Servers differ in which cap wins, so the largest counts. A negative one means no limit.
    given = [count(cap) for cap in caps if cap is not None]
    if not given or None in given:
        return None
    cap = max(filter(None, given), default=0) * max(count(choice) or 1 for choice in choices)
    return cap * _prompts(fields) if wire_format == "completions" else cap


def _prompts(fields: _Body) -> int:
    """A legacy completion answers each prompt of a list. A list of numbers is one prompt, in tokens."""
    prompts = parse(bytes(fields.prompt), list[Any])
    return len(prompts) if prompts and not isinstance(prompts[0], int) else 1
