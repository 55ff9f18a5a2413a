"""What a request asks for: its wire format, its model, and the most that it can use."""

import re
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
_OTHER_MODEL_PATH = re.compile(
    r"(?:/v\d+/chat|/audio/(?:transcriptions|translations)|/images/(?:edits|variations)|/threads(?:/[^/]+)?/runs"
    r"|/submit_tool_outputs|:(?:predict|rawPredict|streamRawPredict))$"
)
_HOUSEKEEPING_PATH = re.compile(
    r"(?:/count[_-]tokens|:countTokens|/input_tokens|/(?:de)?tokenize|/apply-template"
    r"|/api/(?:show|pull|push|create|copy|delete)|/assistants(?:/[^/]+)?|/fine_tuning/jobs"
    r"|/cachedContents|/files|/uploads)$"
)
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


class _Body(Struct):
    model: Any = None
    # Raw leaves the long fields undecoded.
    messages: Raw = Raw()
    prompt: Raw = Raw()
    tools: Raw = Raw()
    models: Raw = Raw()  # OpenRouter's fallbacks, which may be any model
    max_tokens: Any = None
    max_completion_tokens: Any = None
    max_output_tokens: Any = None
    n_predict: Any = None
    n: Any = None
    best_of: Any = None
    options: Any = None
    generation_config: Any = None
    camel_generation_config: Any = field(default=None, name="generationConfig")
    inference_config: Any = field(default=None, name="inferenceConfig")


def read_request(method: str, url: str, body: bytes) -> Asked:
    if method.upper() != "POST":
        return Asked()
    path = unquote(url.partition("?")[0].partition("#")[0]).rstrip("/")
    if _HOUSEKEEPING_PATH.search(path):
        return Asked()
    fields = parse(body, _Body) or _Body()
    in_path = _GEMINI.search(path) or _BEDROCK.search(path)
    model = name(in_path[1] if in_path else fields.model)
    wire_format = _format(path, model)
    if not (wire_format or model or fields.messages or fields.prompt or _OTHER_MODEL_PATH.search(path)):
        return Asked()
    return Asked(wire_format, model, True, _input_bound(body, fields, model), _output_cap(wire_format, fields))


def _format(path: str, model: str | None) -> str | None:
    if gemini := _GEMINI.search(path):
        return "embeddings" if "mbed" in gemini[2] else "gemini"
    if path.endswith("/completions"):
        return "chat" if path.endswith("/chat/completions") else "completions"
    if path.endswith(("/embeddings", "/api/embed")):
        return "embeddings"
    if path.endswith("/responses") and (model or path.endswith("/v1/responses")):
        return "responses"
    # Services that are no model use these paths too.
    if model and path.endswith("/messages"):
        return "anthropic"
    if model and path.endswith(("/api/chat", "/api/generate")):
        return "ollama"
    return None


def _input_bound(body: bytes, fields: _Body, model: str | None) -> int:
    """A token is at least a byte, and the JSON around a message outweighs its chat template.

    What the provider adds from its own side (a stored conversation, a search, a long linked
    document) can't be known from the request.
    """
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
    if wire_format == "gemini":
        config = fields.camel_generation_config or fields.generation_config
        caps = [dig(config, "maxOutputTokens"), dig(config, "max_output_tokens")]
        choices = [dig(config, "candidateCount"), dig(config, "candidate_count")]
    elif wire_format == "ollama":
        caps = [dig(fields.options, "num_predict") or None]  # Ollama takes 0 as no limit
    elif wire_format == "responses":
        caps = [fields.max_output_tokens]
    else:
        caps = [fields.max_tokens, fields.max_completion_tokens, fields.n_predict]
        caps.append(dig(fields.inference_config, "maxTokens"))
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
