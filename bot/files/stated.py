"""An object of any kind as a manifest states it, and how its deploy tool treats it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from bot.kube.plain import Json, dig
from diagnosis import Manifest, Path, Phase, Place, Ref, Snapshot, same

# Add-ons reuse the names of kinds, so the API group is a part of it.
Key = tuple[str, Ref]

_ARGO_HOOK, _HELM_HOOK = "argocd.argoproj.io/hook", "helm.sh/hook"
_ON_ANY_SYNC = {"PreSync": Phase.BEFORE, "Sync": Phase.TOGETHER, "PostSync": Phase.AFTER}
_ON_INSTALL = {"pre-install": Phase.BEFORE, "post-install": Phase.AFTER}
_ON_UPGRADE = {"pre-upgrade": Phase.BEFORE, "post-upgrade": Phase.AFTER}
_ON_REMOVAL = {"pre-delete": Phase.BEFORE, "post-delete": Phase.AFTER}
_ON_REMOVAL |= {"PreDelete": Phase.BEFORE, "PostDelete": Phase.AFTER}
_SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
_HOOKS = _ON_ANY_SYNC | _ON_INSTALL | _ON_UPGRADE
# By annotation or label, the words with which an object stays when its manifest goes.
_KEPT = {
    "helm.sh/resource-policy": "keep",
    _SYNC_OPTIONS: "Prune=false",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
    "kustomize.toolkit.fluxcd.io/reconcile": "disabled",
}
# Charts write their version into these with every release.
_BOOKKEEPING = ("helm.sh/chart", "chart", "app.kubernetes.io/version")


class Live(NamedTuple):
    """The cluster, or files that stand for it."""

    snapshot: Snapshot
    # Returns an object's template, and whether that has all its fields.
    template: Callable[[Ref], tuple[Json, bool] | None]
    # For a ConfigMap or a Secret. None is no answer.
    exists: Callable[[Ref], bool | None]


class Stated(NamedTuple):
    ref: Ref
    group: str
    data: Json
    locate: Callable[[Path], Place]
    # Set for a kind that is simulated.
    manifest: Manifest | None = None
    # As a Manifest has it.
    turn: tuple[int, int] = (Phase.TOGETHER.value, 0)
    # Whether its tool heeds Argo CD's annotations for the order.
    has_waves: bool = True

    @property
    def key(self) -> Key:
        return self.group, self.ref

    @property
    def is_config(self) -> bool:
        return not self.group and self.ref.kind in ("ConfigMap", "Secret")

    def _words(self, key: str) -> list[str]:
        notes = (dig(self.data, "metadata", where, key) for where in ("annotations", "labels"))
        return [w for each in str(next(filter(None, notes), "")).split(",") if (w := each.strip())]

    @property
    def hooks(self) -> list[str]:
        return self._words(_ARGO_HOOK) or self._words(_HELM_HOOK)

    @property
    def is_argo_hook(self) -> bool:
        return bool(self._words(_ARGO_HOOK))

    @property
    def is_deployed(self) -> bool:
        """A hook for only a test, a rollback or a deletion is not."""
        return not self.hooks or not _HOOKS.keys().isdisjoint(self.hooks)

    @property
    def phases_of_removal(self) -> list[Phase]:
        return self._phases_in(_ON_REMOVAL)

    def phases(self, *, is_installed: bool, by_helm: bool) -> list[Phase]:
        """Argo CD runs both Helm's install and upgrade hooks. Helm runs one or the other."""
        running = _ON_ANY_SYNC | _ON_UPGRADE if by_helm else _HOOKS
        if not is_installed and self.manifest and self.manifest.makes_pods:
            running = running | {"pre-upgrade": Phase.NEXT_TIME}
        return self._phases_in(running)

    def _phases_in(self, running: dict[str, Phase]) -> list[Phase]:
        named = {running.get(each) for each in self.hooks}
        return [each for each in Phase if each in named]

    def runs_only_on_install(self) -> bool:
        return bool(self.hooks) and (_ON_ANY_SYNC | _ON_UPGRADE).keys().isdisjoint(self.hooks)

    @property
    def wave(self) -> int:
        weights = self._words("helm.sh/hook-weight") if self.hooks else []
        waves = self._words("argocd.argoproj.io/sync-wave") if self.has_waves else []
        with suppress(ValueError, IndexError):
            return int((waves or weights)[0])
        return 0

    @property
    def is_transient(self) -> bool:
        policies = (self._words(f"{each}-delete-policy") for each in (_HELM_HOOK, _ARGO_HOOK))
        deleted = any({"hook-succeeded", "HookSucceeded"} & {*each} for each in policies)
        return bool(self.hooks) and deleted

    @property
    def is_pruned_when_dropped(self) -> bool:
        return not self.hooks and not any(word in self._words(key) for key, word in _KEPT.items())

    @property
    def is_pruned_last(self) -> bool:
        return self.has_waves and "PruneLast=true" in self._words(_SYNC_OPTIONS)

    def asks_the_same_as(self, other: "Stated | None") -> bool:
        return other is not None and same(self._essence, other._essence)

    @property
    def _essence(self) -> Json:
        found = {k: v for k, v in self.data.items() if k not in ("metadata", "status")}
        labels = dig(self.data, "metadata", "labels")
        labels = labels if isinstance(labels, dict) else {}
        size = self.data.get("status") if self.ref.kind == "Node" else None
        kept = {key: value for key, value in labels.items() if key not in _BOOKKEEPING}
        return found | {
            "metadata": {"labels": kept},
            "turn": [*self.hooks, self.wave],
            "size": size,
        }

    @property
    def texts(self) -> set[str]:
        """Every text in it, among which are the names of the objects that it uses or makes."""
        notes = dig(self.data, "metadata", "annotations")
        body = [value for key, value in self.data.items() if key != "metadata"]
        return set(_texts([notes, body]))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
