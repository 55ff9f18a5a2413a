"""What a value's own look says about whether it is a credential. Nothing here keeps state."""

import re

from ledger.credentials.known import PLACEHOLDER

KEY_PREFIXES = (
    *("sk-", "sk_live_", "sk_test_", "rk_live_", "gsk_", "csk-", "xai-", "pplx-", "nvapi-", "tvly-", "r8_", "hf_"),
    *("tgp_v1_", "fw_", "jina_", "pcsk_", "lsv2_", "wandb_v1_", "ya29.", "AIza", "GOCSPX-", "1//0", "ABSK"),
    *("bedrock-api-key-", "ghp_", "gho_", "ghs_", "ghu_", "ghr_", "github_pat_", "glpat-", "npm_", "pypi-AgE"),
    *("xoxa-", "xoxb-", "xoxp-", "xoxs-", "AKIA", "ASIA", "eyJ"),
)
_DUMMY = (
    r"(?:sk)?(?:(?:api)?key)?(?:is)?(?:no|not|un|doesnt|doesnot)(?:(?:api)?key|auth|token)?"
    r"(?:needed|required|necessary|applicable|used|provided|matter|authenticated)"
    r"|(?:sk)?(?:dummy|fake|test|placeholder)(?:api)?(?:key|token)|(?:sk)?your.*(?:key|token|here)"
)


def random_token(value: str) -> bool:
    """Whether the whole value looks drawn at random, unlike a model's name, a path or a phrase."""
    if len(value) < 20:
        return False
    if is_uuid(value):
        return True
    if re.fullmatch(r"[A-Za-z0-9+][A-Za-z0-9+/]{31,}={0,2}", value) and re.search("[A-Z]", value):
        has_folder = any(re.fullmatch(r"[A-Z]?[a-z]{3,}[0-9]*", part) for part in value.split("/"))
        return not has_folder and _jumbled(re.sub("[+/=]", "", value))
    if not re.fullmatch(r"[A-Za-z0-9_-][A-Za-z0-9_.-]{19,}={0,2}", value) or re.search(r"\.[a-z]\w{0,10}$", value):
        return False
    return any(map(_jumbled, re.findall(r"[A-Za-z0-9]{16,}", value)))


def is_uuid(value: str) -> bool:
    return len(value) == 36 and re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", value) is not None


def is_an_id(value: str) -> bool:
    """Whether it is a uuid, a SHA-1 or a SHA-256, which name an item far more often than they are a key."""
    return is_uuid(value) or re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", value) is not None


def could_be_key(value: str) -> bool:
    """A looser `random_token`, for a value whose place already suggests a credential."""
    if PLACEHOLDER in value or len(value) < 12:
        return False
    if known_key(value):
        return True
    if _reads_as_words(value):
        return False
    if random_token(value):
        return True
    if not re.fullmatch(r"[\w+/.~=-]+", value) or re.search(r"\.[a-z]{2,7}$|^[./~]|(?:^|/)[a-z_]{3,}/", value):
        return False  # it may be a path
    letters = re.sub("[+/~=]", "", value)
    runs = re.findall("[A-Za-z0-9]{12,}", letters)
    # Cut where the case changes or digits begin, a key falls into shorter pieces than words do.
    in_pieces = any(3 * len(re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+", run)) > len(run) for run in runs)
    return in_pieces or any(len(re.findall("[0-9]+", run)) >= 4 for run in runs) or _mixed_case_noise(letters)


def _reads_as_words(value: str) -> bool:
    """Most of an identifier such as AsyncAPIKeySettingsV2 is words, and little of a key is."""
    words = re.findall("(?=[A-Za-z][a-z]{2})(?:[AEIOU]|[A-Z]?[b-df-hj-np-tv-xz]{0,3}[aeiouy])[a-z]*|Id", value)
    return sum(map(len, words)) > 0.65 * len(value) and len(re.findall("[0-9]+", value)) <= 2


def _jumbled(run: str) -> bool:
    """Letters' cases and digits alternate far more often than they do in words and numbers."""
    if re.fullmatch(r"[0-9a-f]{20,}", run):
        return not run.isdigit()
    changes = re.findall(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])", run)
    return len(changes) >= len(run) / 4


def known_key(value: str) -> bool:
    """Whether the value is shaped like a well-known service's key, and isn't a stand-in from a manual."""
    if not value.startswith(KEY_PREFIXES) or "EXAMPLE" in value or PLACEHOLDER in value:
        return False
    if value.startswith(("AKIA", "ASIA")):
        return re.fullmatch("[A-Z0-9]{20}", value) is not None
    if value.startswith("eyJ"):  # a signed JSON web token
        return re.fullmatch(r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}", value) is not None
    rest = value.removeprefix(next(filter(value.startswith, KEY_PREFIXES)))
    if not re.fullmatch(r"[\w+/=-]{20,}" if value.startswith(("ABSK", "bedrock")) else r"[\w.-]{20,}", rest):
        return False
    return random_token(rest.replace(".", "-")) or _mixed_case_noise(rest)


def _mixed_case_noise(value: str) -> bool:
    """Some keys are letters alone, or are broken up by dashes."""
    return len(re.findall(r"[a-z][A-Z]", value)) >= 4 and len(re.findall(r"[A-Z]{2}", value)) >= 2


def distinctive(value: str) -> bool:
    """Whether the value, if a request carries it as its credential, is then replaced wherever it occurs."""
    return unlike_prose(value) or real_credential(value)


def unlike_prose(value: str) -> bool:
    """Whether a credential can be replaced wherever it occurs, as "ollama" and "not-needed" can't."""
    if len(value) < 8 or value in PLACEHOLDER or PLACEHOLDER in value:
        return False
    word = r"(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,15})"
    return not re.fullmatch(rf"(?!sk-){word}(?:[ _-]{word})?|{word}(?: {word}){{2}}|[0-9]{{1,11}}", value)


def worth_rotating(value: str) -> bool:
    """Whether a value that served as a credential is no dummy. A short one has to look random."""
    return real_credential(value) or (len(value) < 12 and _jumbled(value))


def real_credential(value: str) -> bool:
    """Whether a value that serves as a credential is long enough to be a real one, even if it is made of words."""
    if len(value) < 12 or value in PLACEHOLDER or PLACEHOLDER in value:
        return False
    return not re.fullmatch(_DUMMY, re.sub("[^a-z0-9]", "", value.lower()))
