"""Finds the files that were named, and reads them within a limit."""

import gzip
import io
import os
import sys
import zlib
from pathlib import Path

from bot.cluster.documents import Malformed

SUFFIXES = (".json", ".yaml", ".yml")

# Large reads cost less CPU.
_CHUNK = 1 << 24
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_TAR, _TAR_OFFSET = (b"ustar\x0000", b"ustar  \x00"), 257


def is_folder(name: str) -> bool:
    return name != "-" and os.path.isdir(name)


def files_in(folder: str, endings: tuple[str, ...] = SUFFIXES) -> list[str]:
    return sorted(
        str(path)
        for path in Path(folder).rglob("*")
        if path.name.lower().endswith(endings) and path.is_file() and not path.name.startswith(".")
    )


def label_of(name: str) -> str:
    return "standard input" if name == "-" else name


def read_bytes(name: str, limit: int) -> bytes:
    """Read a file, or `-` for standard input, and undo any gzip. Raises Malformed."""
    try:
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
            # A file's size is known at once. A pipe's is zero, and has to be counted.
            data = _bounded_read(file, limit, os.fstat(file.fileno()).st_size)
    except OSError as error:
        raise Malformed(error.strerror) from None
    if data.startswith(_GZIP):
        try:
            data = _bounded_read(gzip.GzipFile(fileobj=io.BytesIO(data)), limit)
        except (OSError, EOFError, zlib.error):
            raise Malformed("the gzip data is damaged or cut off") from None
    if data.startswith(_ZIP) or data.startswith(_TAR, _TAR_OFFSET):
        raise Malformed("this is an archive; unpack it, and give the folder")
    return data


def _bounded_read(file: io.BufferedIOBase, limit: int, size: int = 0) -> bytes:
    chunks, counted = list[bytes](), 0
    while max(size, counted) <= limit:
        if not (chunk := file.read(_CHUNK)):
            return b"".join(chunks)
        chunks.append(chunk)
        counted += len(chunk)
    most = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
    raise Malformed(f"larger than the limit of {most}")
