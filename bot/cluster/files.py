"""Reads a cluster from what kubectl or `whypending snapshot` wrote."""

import os
import sys
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from bot.cluster.decoding import Decoded, convert, split
from bot.cluster.documents import Malformed, documents
from bot.cluster.errors import BadFile
from bot.cluster.plain import dig
from bot.cluster.snapshot_file import FORMAT, HEADER_KEY, Header
from diagnosis import KINDS, NOT_IN_FILES, WORKLOAD_KINDS, Kind, Ref, Skipped, Snapshot

# A file is parsed in memory, and a pipe may never end.
MAX_GIB = 4

_SUFFIXES = (".json", ".yaml", ".yml")
_EXPECTED = "expected the output of kubectl get -o yaml, or -o json"
_STORED = ("uid", "resourceVersion", "ownerReferences")
_HAVE_TEMPLATES = (*WORKLOAD_KINDS, "ControllerRevision")
# Large reads cost less CPU.
_CHUNK = 1 << 24
# A kind comes from the file, and is quoted in a one-line error.
_LONGEST_KIND = 60


class Dump:
    """The objects of one or more files. Where two hold the same object, the later one counts."""

    def __init__(self) -> None:
        self._found: dict[Ref, Decoded] = {}
        self._kinds: set[str] = set()
        self._headers: list[Header] = []
        self._templates: dict[Ref, tuple[Any, bool]] = {}
        self._is_from_a_cluster = False

    @property
    def is_only_manifests(self) -> bool:
        """Whether it has workloads, and nothing that only a cluster writes."""
        makes_pods = any(ref.kind in (*WORKLOAD_KINDS, "CronJob", "Pod") for ref in self._found)
        return makes_pods and not (self._is_from_a_cluster or self._headers)

    def template(self, ref: Ref) -> tuple[Any, bool] | None:
        """Return a template as the files have it, and whether that is with all its fields."""
        return self._templates.get(ref)

    @property
    def taken_at(self) -> datetime | None:
        return max((header.taken_at for header in self._headers), default=None)

    @property
    def namespace(self) -> str:
        """The namespace that the files are a snapshot of, if they are of just one."""
        namespaces = {header.namespace for header in self._headers}
        return namespaces.pop() if len(namespaces) == 1 else ""

    def has_namespace(self, name: str) -> bool:
        return any(name == (r.name if r.kind == "Namespace" else r.namespace) for r in self._found)

    def snapshot(self, *namespaces: str) -> Snapshot:
        """Build the snapshot for a question about these namespaces."""
        objects, skipped = split(self._found.values())
        reasons = {
            name: max(self._why_unread(KINDS[name], each) for each in namespaces or [""])
            for name in sorted(KINDS)
        }
        return Snapshot.of(
            objects,
            server_version=self._headers[-1].server_version if self._headers else "",
            unread={name: reason for name, reason in reasons.items() if reason},
            skipped=skipped,
        )

    def _why_unread(self, kind: Kind, namespace: str) -> str:
        if kind.name in self._kinds:
            return ""
        reason = NOT_IN_FILES
        for header in self._headers:
            local = kind.namespaced and not kind.everywhere
            if local and namespace and header.namespace not in ("", namespace):
                reason = f"the snapshot has them for namespace {header.namespace} only"
            elif kind.name in header.read:
                return ""
            else:
                reason = header.unread.get(kind.name, reason)
        return reason

    def add(self, data: bytes) -> bool:
        """Add a file, and say whether it was about Kubernetes at all. Raises Malformed."""
        recognised = False
        for document in documents(data):
            # `jq .items` gives a bare array.
            for each in document if isinstance(document, list) else [document]:
                recognised |= self._add_document(each)
        return recognised

    def _add_document(self, document: Any) -> bool:
        if not isinstance(document, dict):
            return False
        kind = document.get("kind")
        if not isinstance(kind, str):
            # kubectl sorts its keys, so `kind` comes after the last item.
            if "items" in document and "apiVersion" in document:
                raise Malformed("the list ends before its `kind`, so the file seems to be cut off")
            return False
        if kind.endswith("List") and "items" in document:
            self._add_list(document)
        elif added := self._add_object(document):
            self._kinds.add(added)
        return True

    def _add_list(self, document: dict[str, Any]) -> None:
        items = document["items"] or []
        if not isinstance(items, list):
            raise Malformed(f"the `items` of a {document['kind'][:_LONGEST_KIND]} must be a list")
        # The items of a typed list, such as a PodList, do not repeat their kind.
        item_kind = document["kind"].removesuffix("List")
        implied = {"kind": item_kind, "apiVersion": item_kind and document.get("apiVersion")}
        whole = HEADER_KEY not in document
        kinds = {
            self._add_object(implied | each, whole=whole)
            for each in items
            if isinstance(each, dict)
        }
        if HEADER_KEY in document:
            self._add_header(document[HEADER_KEY])
            return
        # Even an empty one proves that its kind was read.
        if parsing := _kind_of(implied):
            kinds.add(parsing.name)
        self._kinds.update(filter(None, kinds))

    def _add_object(self, data: dict[str, Any], *, whole: bool = True) -> str | None:
        """Return the object's kind, unless it is one that no diagnosis reads."""
        if (kind := _kind_of(data)) is None:
            return None
        metadata = data.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else None
        if kind.only and name != kind.only:
            return None
        if not (isinstance(metadata, dict) and name):
            unnamed = Skipped(Ref(kind.name, "", ""), "it has no name")
            self._found[unnamed.ref] = unnamed
            return kind.name
        namespace = (metadata.get("namespace") or "default") if kind.namespaced else ""
        # YAML reads a name such as 2048 as a number.
        names = {"name": str(name), "namespace": str(namespace)}
        decoded = convert(kind, data | {"metadata": metadata | names})
        self._found[decoded.ref] = decoded
        stored = data.get("status") or not metadata.keys().isdisjoint(_STORED)
        self._is_from_a_cluster |= bool(stored) or kind.name == "Node"
        if kind.name in _HAVE_TEMPLATES:
            template = dig(data.get("data", data), "spec", "template")
            self._templates[decoded.ref] = template if isinstance(template, dict) else {}, whole
        return kind.name

    def _add_header(self, data: Any) -> None:
        version = data.get("format") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise Malformed(f"snapshot format {version} needs a newer release of whypending")
        try:
            header = msgspec.convert(data, Header)
        except msgspec.ValidationError as error:
            raise Malformed(f"the snapshot's header is damaged: {error}") from None
        self._headers.append(header)
        for skipped in (each.restored() for each in header.skipped):
            self._found.setdefault(skipped.ref, skipped)


def read_files(names: Iterable[str], progress: Callable[[str], None]) -> Dump:
    """Read files, folders and `-` for standard input. Raises BadFile."""
    dump = Dump()
    for name in names:
        files = files_in(Path(name)) if name != "-" and os.path.isdir(name) else [name]
        recognised = False
        for file in files:
            progress(label_of(file))
            recognised |= _add_file(dump, file)
        if not recognised:
            raise BadFile(f"{label_of(name)}: holds no Kubernetes objects; {_EXPECTED}.")
    return dump


def files_in(folder: Path) -> list[str]:
    return sorted(
        str(path)
        for path in folder.rglob("*")
        if path.suffix.lower() in _SUFFIXES and path.is_file() and not path.name.startswith(".")
    )


def _add_file(dump: Dump, name: str) -> bool:
    try:
        return dump.add(read_bytes(name, MAX_GIB << 30))
    except Malformed as error:
        raise BadFile(f"{label_of(name)}: {error}.") from None


def read_bytes(name: str, limit: int) -> bytes:
    """Read a file, or `-` for standard input. Raises Malformed."""
    try:
        if name == "-":
            return _bounded_read(sys.stdin.buffer, limit)
        with open(name, "rb") as file:
            return _bounded_read(file, limit)
    except OSError as error:
        raise Malformed(error.strerror) from None


def _bounded_read(file: BinaryIO, limit: int) -> bytes:
    chunks = list[bytes]()
    # A file's size is known at once. A pipe's is zero, and has to be counted.
    size, counted = os.fstat(file.fileno()).st_size, 0
    while max(size, counted) <= limit:
        if not (chunk := file.read(_CHUNK)):
            return b"".join(chunks)
        chunks.append(chunk)
        counted += len(chunk)
    most = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
    raise Malformed(f"larger than the limit of {most}")


def _kind_of(data: dict[str, Any]) -> Kind | None:
    """Add-ons reuse names, so a Volcano Job or a Longhorn Node is told apart by its group."""
    name, api_version = data.get("kind"), data.get("apiVersion")
    kind = KINDS.get(name) if isinstance(name, str) else None
    if kind is None or not api_version or kind.name == "Event":
        return kind
    return kind if str(api_version).rpartition("/")[0] == kind.group else None


def label_of(name: str) -> str:
    return "standard input" if name == "-" else name
