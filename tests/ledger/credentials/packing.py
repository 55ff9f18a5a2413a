"""Files of many formats that hold a given text."""

import bz2
import gzip
import io
import lzma
import pickle
import sqlite3
import tarfile
import zipfile
import zlib

import numpy
import pyarrow
import zstandard
from pyarrow import feather, parquet


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(data):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(zipfile.ZipInfo("broken.gz"), b"\x1f\x8b and then no gzip")
            archive.writestr(zipfile.ZipInfo("settings"), data, zipfile.ZIP_DEFLATED)

    return written(write)


def tarred(data):
    def write(buffer):
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            entry = tarfile.TarInfo("settings")
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))

    return written(write)


def unzipped(data):
    return zipfile.ZipFile(io.BytesIO(data)).read("settings")


def untarred(data):
    return tarfile.open(fileobj=io.BytesIO(data)).extractfile("settings").read()


def pickled(protocol):
    def pack(data):
        return pickle.dumps({"text": data.decode(), "bytes": data, "array": bytearray(data), "n": [1.5]}, protocol)

    def unpack(data):
        found = pickle.loads(data)
        assert found["text"].encode() == found["bytes"] == found["array"] and found["n"] == [1.5]
        return found["bytes"]

    return pack, unpack


REWRITTEN = {
    "gzip": (gzip.compress, gzip.decompress),
    "bzip2": (lambda data: bz2.compress(data, 1), bz2.decompress),
    "xz": (lambda data: lzma.compress(data, preset=0), lzma.decompress),
    "zstd": (zstandard.compress, zstandard.decompress),
    "zlib": (lambda data: zlib.compress(data, 3), zlib.decompress),
    "zip": (zipped, unzipped),
    "gzip in zip": (lambda data: zipped(gzip.compress(data)), lambda data: gzip.decompress(unzipped(data))),
    "zip in tar.gz": (lambda data: gzip.compress(tarred(zipped(data))), lambda data: unzipped(untarred(data))),
    **{f"pickle {protocol}": pickled(protocol) for protocol in (0, 2, 3, 4, 5)},
}


def table(text):
    return pyarrow.table({"n": [1, 2], "rows": [[{"said": "plain"}], [{"said": text}]]})


def as_parquet(columns, **options):
    return written(lambda file: parquet.write_table(columns, file, write_statistics=False, **options))


def database(text):
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE settings AS SELECT ? AS value", [text])
    return connection.serialize()


UNCHANGEABLE = {
    "parquet": lambda text: as_parquet(table(text), compression="zstd"),
    "categories": lambda text: as_parquet(
        pyarrow.table({"a": pyarrow.array([text]).dictionary_encode()}), compression="gzip"
    ),
    "parquet in zip": lambda text: zipped(as_parquet(table(text), compression="zstd")),
    "feather": lambda text: written(lambda file: feather.write_feather(table(text), file, "zstd")),
    "npz": lambda text: written(lambda file: numpy.savez_compressed(file, settings=numpy.array([text]))),
    "npy": lambda text: written(lambda file: numpy.save(file, numpy.array([text]))),
    "UTF-16": lambda text: text.encode("utf-16"),
    "sqlite": database,
    "gzip that is cut short": lambda text: gzip.compress(text.encode())[:-8],
}
