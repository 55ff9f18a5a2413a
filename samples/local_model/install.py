"""Put llama.cpp and the model under build/local-model/. A step that is already done is skipped."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from seals.errors import Unusable

BUILD = Path(__file__).resolve().parents[2] / "build"
FOLDER = BUILD / "local-model"
CHECKPOINT = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = "smollm2-135m-instruct"


def programs(folder: Path = FOLDER) -> Path:
    """The folder that holds llama-server and llama-quantize, installed first if need be."""
    prefix = folder / "llama.cpp"
    finished = prefix / ".installed"
    if finished.exists():
        return prefix / "bin"
    if server := shutil.which("llama-server"):
        return Path(server).parent
    if not shutil.which("micromamba"):
        raise Unusable(
            "Neither llama-server nor micromamba is on PATH. Install llama.cpp (`brew install llama.cpp`), "
            "or install micromamba so that this sample can fetch it from conda-forge."
        )
    shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
    channel = ("--override-channels", "--channel", "conda-forge")
    _run("micromamba", "create", "--yes", "--prefix", prefix, *channel, "llama.cpp=*=cpu*")
    finished.touch()
    return prefix / "bin"


def weights(folder: Path = FOLDER) -> Path:
    """The model as an 8-bit GGUF file, downloaded and converted first if need be."""
    target = folder / f"{MODEL}-q8_0.gguf"
    if target.exists():
        return target
    quantize = programs(folder) / "llama-quantize"
    try:
        from huggingface_hub import snapshot_download

        from samples.local_model.convert import convert
    except ModuleNotFoundError as error:
        raise Unusable(f"{error.name} is missing. Run `pip install '.[local-model]'`.") from error
    try:
        files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
        checkpoint = Path(snapshot_download(CHECKPOINT, allow_patterns=files))
    except OSError as error:
        raise Unusable(f"Can't download {CHECKPOINT}: {error}\nCheck the network and run again.") from error
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as drafts:
        full, small = Path(drafts, "f16.gguf"), Path(drafts, "q8_0.gguf")
        convert(checkpoint, full)
        _run(quantize, full, small, "Q8_0")
        small.replace(target)
    return target


def _run(*command: str | Path) -> None:
    if not shutil.which(command[0]):
        raise Unusable(f"{command[0]} is missing. Install the whole of llama.cpp.")
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise Unusable(f"{command[0]} failed. Mend what it reports and run again:\n{done.stdout[-2000:]}")
