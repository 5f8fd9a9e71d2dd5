"""Reads a cluster from what kubectl or `whypending snapshot` wrote."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

import msgspec

from bot.files.coverage import covers_every_namespace, namespaces_of
from bot.files.documents import PAST_THE_DEPTH, Malformed, documents, text_of
from bot.files.inputs import NO_MEMORY, SUFFIXES, files_in, is_folder, label_of, read_bytes
from bot.files.json_objects import UNREADABLE
from bot.files.pasted import mistake_in
from bot.files.pod_logs import without_logs
from bot.files.snapshot_file import FORMAT, HEADER_KEY, Header
from bot.kube.decoding import TOO_DEEP, Decoded, convert, skipped, split
from bot.kube.errors import BadFile
from bot.kube.plain import dig, template_in
from diagnosis import (
    KINDS,
    NOT_IN_FILES,
    WHOLE_DUMP,
    WORKLOAD_KINDS,
    Kind,
    Object,
    Ref,
    Skipped,
    Snapshot,
)

# A file is parsed in memory, and a pipe may never end.
MAX_GIB = 4

_ENDINGS = (*SUFFIXES, *(f"{suffix}.gz" for suffix in SUFFIXES))
_INSTEAD = f"Give the output of `kubectl {' '.join(WHOLE_DUMP)}` instead"
_EXPECTED = "expected the output of kubectl get -o yaml, or -o json"
_KINDS_IN_ANY_CASE = {name.lower(): kind for name, kind in KINDS.items()}
_STORED = ("uid", "resourceVersion", "ownerReferences")
_HAVE_TEMPLATES = (*WORKLOAD_KINDS, "ControllerRevision", "CronJob")
# A kind comes from the file, and is quoted in a one-line error.
_LONGEST_KIND = 60


class Dump:
    """The objects of one or more files. Where two hold the same object, the later one counts."""

    def __init__(self) -> None:
        self._found: dict[Ref, Decoded] = {}
        self._kinds: set[str] = set()
        self._headers: list[Header] = []
        self._templates: dict[Ref, tuple[Any, bool]] = {}
        self._config: set[Ref] = set()
        self._is_from_a_cluster = False
        self._pod_lists: list[frozenset[str]] = []
        # The files of a folder that were left out, each with the reason.
        self.unread_files: dict[str, str] = {}
        # The kinds that are incomplete for that reason.
        self.gaps: dict[str, str] = {}

    @property
    def is_only_manifests(self) -> bool:
        """Whether it has workloads, and nothing that only a cluster writes."""
        makes_pods = any(ref.kind in (*WORKLOAD_KINDS, "CronJob", "Pod") for ref in self._found)
        return makes_pods and not (self._is_from_a_cluster or self._headers)

    def template(self, ref: Ref) -> tuple[Any, bool] | None:
        """Return a template as the files have it, and whether that is with all its fields."""
        return self._templates.get(ref)

    def has(self, ref: Ref) -> bool | None:
        """Whether a ConfigMap or a Secret exists. Files rarely have all, so it is never False."""
        return ref in self._config or None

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
        objects, left_out = split(self._found.values())
        if not all(header.has_volume_expansion for header in self._headers):
            objects = [*map(_with_unknown_expansion, objects)]
        left_out += [Skipped(Ref("File", "", name), why) for name, why in self.unread_files.items()]
        reasons = {
            name: max(self._why_unread(KINDS[name], each) for each in namespaces or [""])
            for name in sorted(KINDS)
        }
        return Snapshot.of(
            objects,
            server_version=self._headers[-1].server_version if self._headers else "",
            unread={name: reason for name, reason in reasons.items() if reason} | self.gaps,
            skipped=left_out,
            pods_only_of=self._pods_only_of(),
        )

    def _pods_only_of(self) -> set[str]:
        if self._headers or covers_every_namespace(self._pod_lists):
            return set()
        return {ref.namespace for ref in self._found if ref.kind == "Pod" and ref.name}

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
        text, recognised = without_logs(text_of(data)), False
        # The objects that are in no list count as one list.
        loose, has_loose_pods = set[str](), False
        try:
            for document in documents(text):
                # `jq .items` gives a bare array.
                for each in document if isinstance(document, list) else [document]:
                    recognised |= self._add_document(each)
                    loose |= namespaces_of([each])
                    has_loose_pods |= dig(each, "kind") == "Pod"
        except Malformed as error:
            raise Malformed(mistake_in(text, _INSTEAD) or error) from None
        if not recognised and (mistake := mistake_in(text, _INSTEAD)):
            raise Malformed(mistake)
        if has_loose_pods:
            self._pod_lists.append(frozenset(loose))
        return recognised

    def include(self, later: "Dump") -> None:
        self._found |= later._found
        self._kinds |= later._kinds
        self._headers += later._headers
        self._pod_lists += later._pod_lists
        self._templates |= later._templates
        self._config |= later._config
        self._is_from_a_cluster |= later._is_from_a_cluster

    def _add_document(self, document: Any) -> bool:
        if not isinstance(document, dict):
            return False
        kind = document.get("kind")
        if not isinstance(kind, str):
            # kubectl sorts its keys, so `kind` comes after the last item.
            if "items" in document and "apiVersion" in document:
                raise Malformed("the list ends before its `kind`, so the file seems to be cut off")
            if document.get(UNREADABLE) == TOO_DEEP:
                raise Malformed(PAST_THE_DEPTH)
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
        if "Pod" in kinds:
            self._pod_lists.append(namespaces_of(items))

    def _add_object(self, data: dict[Any, Any], *, whole: bool = True) -> str | None:
        """Return the object's kind, unless it is one that no diagnosis reads."""
        if (kind := _kind_of(data)) is None:
            return None
        metadata = data.get("metadata")
        name, stated_namespace = (_text(dig(metadata, key)) for key in ("name", "namespace"))
        if kind.name in ("ConfigMap", "Secret"):
            self._config.add(Ref(kind.name, stated_namespace or "default", name))
        is_other_secret = kind.name == "Secret" and dig(metadata, "labels", "owner") != "helm"
        if is_other_secret or (kind.only and name != kind.only):
            return None
        if not (isinstance(metadata, dict) and name):
            unnamed = Skipped(Ref(kind.name, "", ""), "it has no name")
            self._found[unnamed.ref] = unnamed
            return kind.name
        namespace = (stated_namespace or "default") if kind.namespaced else ""
        named = data | {"metadata": metadata | {"name": name, "namespace": namespace}}
        why = data.get(UNREADABLE)
        decoded = skipped(kind, named, why) if why else convert(kind, named)
        if data["kind"] != kind.name:
            decoded = Skipped(decoded.ref, f"its kind must be spelled {kind.name}")
        self._found[decoded.ref] = decoded
        stored = data.get("status") or not metadata.keys().isdisjoint(_STORED)
        self._is_from_a_cluster |= bool(stored) or kind.name == "Node"
        if kind.name in _HAVE_TEMPLATES and not why:
            self._templates[decoded.ref] = template_in(data), whole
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
        for left_out in (each.restored() for each in header.skipped):
            self._found.setdefault(left_out.ref, left_out)


def _with_unknown_expansion(obj: Object) -> Object:
    if obj.kind != "StorageClass" or getattr(obj, "allow_volume_expansion", False):
        return obj
    return msgspec.structs.replace(obj, allow_volume_expansion=None)


def read_files(names: Iterable[str], progress: Callable[[str], None]) -> Dump:
    """Read files, folders and `-` for standard input. Raises BadFile."""
    dump = Dump()
    for name in names:
        recognised, problems = False, {}
        for file in files_in(name, _ENDINGS) if is_folder(name) else [name]:
            progress(label_of(file))
            # Apart, so that a file which fails halfway adds nothing.
            part, data = Dump(), None
            try:
                recognised |= part.add(data := read_bytes(file, MAX_GIB << 30))
            except MemoryError:
                smaller = "`whypending snapshot` writes a smaller file"
                raise BadFile(f"{label_of(file)}: {NO_MEMORY}. {smaller}.") from None
            except Malformed as error:
                problems[label_of(file)] = str(error)
                # Without its pods the nodes look emptier than they are, so nothing can be proved.
                if data is None or b"nodeName" in data:
                    dump.gaps["Pod"] = f"some may be in {file}, which was left out"
            else:
                dump.include(part)
        if not recognised:
            problems.setdefault(label_of(name), f"holds no Kubernetes objects; {_EXPECTED}")
            file, problem = next(iter(problems.items()))
            raise BadFile(f"{file}: {problem}.")
        dump.unread_files |= problems
    return dump


def _text(name: Any) -> str:
    """YAML reads a name such as 2048 as a number."""
    return str(name) if isinstance(name, str | int | float) else ""


def _kind_of(data: dict[str, Any]) -> Kind | None:
    """Add-ons reuse names, so a Volcano Job or a Longhorn Node is told apart by its group."""
    name, api_version = data.get("kind"), data.get("apiVersion")
    kind = _KINDS_IN_ANY_CASE.get(name.strip().lower()) if isinstance(name, str) else None
    if kind is None or not api_version or kind.name == "Event":
        return kind
    return kind if _text(api_version).rpartition("/")[0] == kind.group else None
