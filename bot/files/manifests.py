"""Reads the manifests that `check` applies, as kubectl would."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from bot.files.documents import PAST_THE_DEPTH, Malformed, Written, text_of, written_documents
from bot.files.field_errors import LABEL_FIELDS, FieldPath, explained
from bot.files.inputs import NO_MEMORY, files_in, is_folder, label_of, read_bytes
from bot.files.kinds import MAKES_PODS, is_cluster_wide, misspelling, simulated_kind
from bot.files.pasted import mistake_in
from bot.files.stated import Key, Stated
from bot.kube.errors import BadFile
from bot.kube.plain import dig, template_in
from diagnosis import Kind, Manifest, Place, Ref, from_builtins

MAX_MIB = 64
MAX_REPLICAS = 10_000

_TO_RENDER = {
    "Chart.yaml": "a Helm chart: pipe helm template",
    "kustomization.yaml": "a Kustomize folder: pipe kubectl kustomize",
    "kustomization.yml": "a Kustomize folder: pipe kubectl kustomize",
}
_INSTEAD = "Give the manifest instead, or the output of `kubectl get deploy/NAME -o yaml`"


@dataclass
class Manifests:
    objects: dict[Key, Stated] = field(default_factory=dict)
    # The hooks that run when the app is deleted.
    on_removal: dict[Key, Stated] = field(default_factory=dict)
    # Each object that is stated twice in different ways, with both places.
    replaced: list[tuple[Ref, Place, Place]] = field(default_factory=list)
    # Why objects of a base were left out. The change may be the one that mends them.
    left_out: list[str] = field(default_factory=list)

    @property
    def applied(self) -> dict[Ref, Manifest]:
        """Those that are simulated."""
        return {each.ref: each.manifest for each in self.objects.values() if each.manifest}

    @property
    def namespaces(self) -> set[str]:
        read = (s.ref for s in self.objects.values() if s.manifest or s.is_config)
        return {ref.name if ref.kind == "Namespace" else ref.namespace for ref in read} - {""}

    def add(self, written: Written, file: str, namespace: str, path: FieldPath = ()) -> None:
        """Raises Malformed. `path` leads to an item of a list."""
        data = written.at(path)

        def fault(cause: str, *where: str | int) -> Malformed:
            return Malformed(f"line {written.line((*path, *where))}: {cause}")

        if not isinstance(data, dict):
            raise fault("this is not a Kubernetes object")
        for key in ("kind", "apiVersion"):
            if not (isinstance(data.get(key), str) and data[key]):
                raise fault(f"this object has no {key}")
        if data["kind"].endswith("List") and isinstance(data.get("items"), list):
            for index in range(len(data["items"])):
                self.add(written, file, namespace, (*path, "items", index))
            return
        if wrong := misspelling(data["kind"], data["apiVersion"]):
            raise fault(*wrong)
        group, locate = data["apiVersion"].rpartition("/")[0], partial(_place, written, file, path)
        kind = simulated_kind(data["kind"], group)
        name = dig(data, "metadata", "name") or dig(data, "metadata", "generateName")
        if kind and not (name and isinstance(name, str)):
            raise fault(f"this {data['kind']} needs a name, as text", "metadata", "name")
        home = dig(data, "metadata", "namespace") or namespace
        home = "" if is_cluster_wide(data["kind"], group) else home
        ref = Ref(data["kind"], str(home), str(name or "").rstrip("-"))
        stated = Stated(ref, group, _without_nulls(data), locate)
        if not (stated.is_deployed or stated.phases_of_removal):
            return
        if kind:
            try:
                stated = stated._replace(manifest=_manifest(stated, kind))
            except msgspec.ValidationError as error:
                cause, where = explained(error, stated.data, kind)
                raise fault(cause, *where) from None
            for cause, where in _faults(stated):
                raise fault(cause, *where)
        if stated.phases_of_removal:
            self.on_removal[stated.key] = stated
        if not stated.is_deployed:
            return
        old, new = self.objects.get(stated.key, stated).manifest, stated.manifest
        if old and new and old.obj != new.obj:
            self.replaced.append((ref, old.locate(()), locate(())))
        self.objects[stated.key] = stated


def _manifest(stated: Stated, kind: Kind) -> Manifest:
    data, ref = stated.data, stated.ref
    metadata = data["metadata"] | {"name": ref.name, "namespace": ref.namespace}
    # A node's status is all that shows its size.
    size = dig(data, "status", "allocatable") or dig(data, "status", "capacity") or {}
    status = {"status": {"allocatable": size}} if kind.name == "Node" else {}
    wanted = {key: value for key, value in data.items() if key != "status"}
    obj = from_builtins(wanted | status | {"metadata": metadata}, kind.type)
    return Manifest(
        obj,
        stated.locate,
        states_replicas=dig(data, "spec", "replicas") is not None,
        written=(template_in(data) if kind.name in MAKES_PODS else data).get("spec", {}),
    )


def _faults(stated: Stated) -> Iterator[tuple[str, FieldPath]]:
    if not ((manifest := stated.manifest) and manifest.makes_pods):
        return
    spec, in_spec = manifest.spec, manifest.path_of(("spec", "template", "spec"))
    if not spec.template.spec.containers:
        yield f"{stated.ref.kind} {stated.ref.name} has no containers", (*in_spec, "containers")
    for key, number in (("replicas", spec.replicas), ("parallelism", spec.parallelism)):
        if not 0 <= number <= MAX_REPLICAS:
            cause = f"{key} must be from 0 to the limit of {MAX_REPLICAS:,}"
            yield cause, manifest.path_of(("spec", key))


def read_manifests(
    names: Iterable[str], namespace: str, *, is_base: bool = False, has_base: bool = False
) -> Manifests:
    """Read files, folders and `-`. `namespace` is for those that name none. Raises BadFile.

    A base may be empty, as that of a new app is, and may have objects that are not valid.
    Against a base, an empty folder removes an app. An empty file is more likely a failed render.
    """
    found = Manifests()
    for name in names:
        in_folder, objects = is_folder(name), 0
        files = _files_of(name) if in_folder else [name]
        for file in files:
            try:
                data = read_bytes(file, MAX_MIB << 20)
                add = partial(_add_file, in_folder=in_folder, is_base=is_base)
                objects += add(found, data, label_of(file), namespace)
            except Malformed as error:
                raise BadFile(f"{label_of(file)}: {error}.") from None
            except MemoryError:
                raise BadFile(f"{label_of(file)}: {NO_MEMORY}.") from None
        for ref, *places in found.replaced if in_folder and not is_base else ():
            if len({each.file for each in places} & set(files)) > 1:
                raise BadFile(
                    f"{ref} differs between {places[0]} and {places[1]}. Give one folder for each"
                    " cluster or environment."
                )
        if not (objects or is_base or (has_base and in_folder and not files)):
            failed = " Did the command before it fail?" if name == "-" else ""
            remove = " To check the removal of an app, give an empty folder." if has_base else ""
            raise BadFile(f"{label_of(name)}: holds no Kubernetes objects.{failed}{remove}")
    return found


def _add_file(
    found: Manifests, data: bytes, file: str, namespace: str, *, in_folder: bool, is_base: bool
) -> int:
    """Return the number of its objects. Raises Malformed."""
    objects = 0
    try:
        for written in written_documents(data):
            # A folder may hold other YAML too.
            keys = written.value if isinstance(written.value, dict) else ()
            if "kind" in keys or "apiVersion" in keys or not in_folder:
                objects += 1
                try:
                    found.add(written, file, namespace)
                except Malformed as error:
                    if not is_base:
                        raise
                    found.left_out.append(f"Left out an object of the base. {file}: {error}.")
    except Malformed as error:
        if is_base:
            found.left_out.append(f"Left out the rest of the base's {file}: {error}.")
            return objects
        raise Malformed(mistake_in(text_of(data), _INSTEAD) or error) from None
    except RecursionError:  # Each alias can add levels to the one before.
        raise Malformed(PAST_THE_DEPTH) from None
    return objects


def _files_of(folder: str) -> list[str]:
    files = files_in(folder)
    for file in map(Path, files):
        if what := _TO_RENDER.get(file.name):
            raise BadFile(f"{file.parent}: this is {what} into whypending check -")
    return files


def _place(written: Written, file: str, item: FieldPath, path: FieldPath) -> Place:
    return Place(file, written.line((*item, *path)), written.source)


def _without_nulls(value: Any, *, is_label: bool = False) -> Any:
    if isinstance(value, list):
        return [_without_nulls(each) for each in value if each is not None]
    if not isinstance(value, dict):
        return "" if value is None else value
    return {
        key: _without_nulls(each, is_label=key in LABEL_FIELDS)
        for key, each in value.items()
        if each is not None or is_label
    }
