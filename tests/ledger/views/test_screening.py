"""A credential inside a compressed file stops a replayable export too."""

import bz2
import gzip
import io
import lzma
import zipfile

import pytest

from ledger.views.export.unpacking import unpacked_pieces
from tests.support.project import KEY


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("broken.gz", b"\x1f\x8b and then no gzip")
        archive.writestr("settings", data)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, zipped, lambda x: zipped(gzip.compress(x))]
)
def test_each_format_is_looked_into(pack):
    text = KEY.encode() + b" and so on" * 50
    assert text in unpacked_pieces(io.BytesIO(pack(text)))


@pytest.mark.parametrize("data", [b"", b"plain", b"BZh is a word here", b"PK\3\4cut", b"\x1f\x8b\x08"])
def test_what_is_no_archive_has_nothing_inside(data):
    assert not list(unpacked_pieces(io.BytesIO(data)))


def test_a_key_in_a_compressed_output_stops_the_export(project):
    project.study('gzip.open("log.gz", "wt").write(os.environ["OPENAI_API_KEY"] + " so on" * 50)', "import gzip, os\n")
    project.run()
    refusal = project.ledger("export", "--replayable", "../export", code=2).stderr
    assert "from your environment is in log.gz" in refusal and not (project / "../export").exists()
