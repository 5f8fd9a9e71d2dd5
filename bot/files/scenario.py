"""From manifests, their base and the cluster to the change that `check` plays."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from sys import maxsize

import msgspec

from bot.files.config_objects import ConfigObjects
from bot.files.kinds import has_pod_template, why_unjudged
from bot.files.manifests import Manifests
from bot.files.stated import Key, Live, Stated
from bot.kube.plain import Json, dig, template_in
from diagnosis import (
    KINDS,
    Manifest,
    NotChecked,
    Phase,
    Ref,
    Scenario,
    from_builtins,
    lookalike_revisions,
    makers_of_pods,
    manager_of,
    newly_enforcing,
    starts_a_rollout,
)

_Objects = dict[Key, Stated]
_HPA = "HorizontalPodAutoscaler"
# KEDA's default.
_MOST_REPLICAS = 100


def scenario(read: Manifests, base: Manifests | None, live: Live) -> Scenario:
    """Without a base, nothing is pruned, and every object that cannot be compared is new."""
    live = live._replace(template=cache(live.template), exists=cache(live.exists))
    before = base.objects if base else {}
    after, before = (_as_deployed(each, before, live) for each in (read.objects, before))
    dropped = [s for key, s in before.items() if key not in after and s.is_pruned_when_dropped]
    config = ConfigObjects(after, before, dropped, live)
    twice = [f"{r} is at {old} and at {new}. The last one counts." for r, old, new in read.replaced]
    manifests = _compared(after, before, config, live)
    if base and dropped and not read.objects:
        manifests = [*_removal_hooks(base.on_removal, before, dropped, live)]
    is_unchanged = all(each.asks_the_same_as(before.get(key)) for key, each in after.items())
    return Scenario(
        manifests,
        [*_unjudged(after, before, dropped, live), *config.unsure_losses],
        warnings=[*twice, *(_doubts_about(base, read, live) if base else ())],
        base=_compared(before, before, ConfigObjects(before, before, [], live), live),
        pruned=_waves_of_pruning(dropped),
        runs_hooks=bool(dropped) or not is_unchanged,
        losses=config.losses,
        running_specs=dict(_running_specs(read, live)),
    )


def _waves_of_pruning(dropped: list[Stated]) -> dict[Ref, int]:
    """Argo CD starts at the lowest of their waves, by pruning the highest.

    The others go as soon as that wave is healthy.
    """
    waves = [each.wave for each in dropped]

    def wave_of(stated: Stated) -> int:
        return maxsize if stated.is_pruned_last else min(waves) + (stated.wave < max(waves))

    known = filter(_is_known, dropped)
    return {each.manifest.obj.ref if each.manifest else each.ref: wave_of(each) for each in known}


def _removal_hooks(
    hooks: _Objects, base: _Objects, dropped: list[Stated], live: Live
) -> Iterator[Manifest]:
    timed = {key: _in_its_turn(each, each.phases_of_removal) for key, each in hooks.items()}
    # One that runs before the removal still finds the app's ConfigMaps and Secrets.
    for phase, gone in ((Phase.BEFORE, []), (Phase.AFTER, dropped)):
        due = {key: each for key, each in timed.items() if each.turn[0] == phase.value}
        yield from _compared(due, {}, ConfigObjects(timed, base, gone, live), live)


def _doubts_about(base: Manifests, read: Manifests, live: Live) -> Iterator[str]:
    def runs(app: Manifests) -> bool:
        return any(m.makes_pods and live.snapshot.lookup(ref) for ref, m in app.applied.items())

    yield from base.left_out
    if runs(read) and not base.objects:
        empty = "The base is empty, but this app runs already. Did its render fail?"
        yield f"{empty} What the change removes was not checked."
    if not (read.objects or runs(base)) and any(m.makes_pods for m in base.applied.values()):
        yield "None of the base's workloads is in the cluster. Is the namespace right?"


def _running_specs(read: Manifests, live: Live) -> Iterator[tuple[Ref, Json]]:
    for namespace in newly_enforcing(read.applied.values(), live.snapshot):
        for each in makers_of_pods(namespace.obj.name, live.snapshot):
            template, is_whole = live.template(each.ref) or ({}, False)
            if is_whole:
                yield each.ref, template.get("spec") or {}


def _is_known(stated: Stated) -> bool:
    """Whether its name in a snapshot is its own: it is simulated, or an operator's."""
    return stated.manifest is not None or stated.ref.kind not in KINDS


def _as_deployed(objects: _Objects, base: _Objects, live: Live) -> _Objects:
    """Give each its turn. That of a hook depends on the tool, and on whether the app is new."""
    ordinary = [each.manifest for each in objects.values() if each.manifest and not each.hooks]
    # An app's account or namespace may be older than the app. Its workloads are not.
    makers = [each for each in ordinary if each.makes_pods] or ordinary
    running = [*filter(None, (live.snapshot.lookup(each.obj.ref) for each in makers))]
    by_helm = any(each.metadata.annotations.helm_release for each in running)
    # Argo CD may have taken over from Helm, which leaves its annotations behind.
    managers = (manager_of(live.snapshot, each) for each in running)
    has_waves = not by_helm or any(each and each.tool == "argocd" for each in managers)
    found = {}
    for key, each in objects.items():
        if not (by_helm and each.runs_only_on_install()):
            phases = each.phases(is_installed=bool(running or base), by_helm=by_helm)
            found[key] = _in_its_turn(each._replace(has_waves=has_waves), phases)
    return found


def _in_its_turn(stated: Stated, phases: list[Phase]) -> Stated:
    hook, manifest = next(iter(phases), None), stated.manifest or _autoscaler_of(stated)
    manifest = manifest and replace(
        manifest,
        hook=hook,
        repeats=tuple(each for each in phases[1:] if each is not Phase.NEXT_TIME),
        is_argo_hook=stated.is_argo_hook,
        wave=stated.wave,
        is_transient=stated.is_transient,
    )
    return stated._replace(manifest=manifest, turn=((hook or Phase.TOGETHER).value, stated.wave))


def _autoscaler_of(stated: Stated) -> Manifest | None:
    """KEDA makes a HorizontalPodAutoscaler of each ScaledObject."""
    spec = stated.data.get("spec")
    if (stated.group, stated.ref.kind) != ("keda.sh", "ScaledObject") or not isinstance(spec, dict):
        return None
    kind, name = (dig(spec, "scaleTargetRef", key) for key in ("kind", "name"))
    autoscaler = {
        "metadata": {"name": f"keda-hpa-{stated.ref.name}", "namespace": stated.ref.namespace},
        "spec": {
            "scaleTargetRef": {"kind": kind or "Deployment", "name": name},
            "minReplicas": spec.get("minReplicaCount") or 1,
            "maxReplicas": spec.get("maxReplicaCount", _MOST_REPLICAS),
        },
    }
    try:
        return Manifest(from_builtins(autoscaler, KINDS[_HPA].type), stated.locate)
    except msgspec.ValidationError:
        return None


def _compared(
    objects: _Objects, base: _Objects, config: ConfigObjects, live: Live
) -> list[Manifest]:
    found = []
    for key, each in objects.items():
        if (manifest := each.manifest) and not _is_sizeless(each, live):
            earlier = base.get(key)
            lacks, unverified = config.unmet_needs(each)
            # Taking the field out resets it, unless an autoscaler has taken it over.
            resets = bool(earlier and earlier.manifest and earlier.manifest.states_replicas)
            found.append(
                replace(
                    manifest,
                    states_replicas=manifest.states_replicas or resets,
                    same_template=dict(_same_templates(each, earlier, live)),
                    is_in_base=each.asks_the_same_as(earlier),
                    lacks=lacks,
                    unverified=unverified,
                )
            )
    return found


def _is_sizeless(stated: Stated, live: Live) -> bool:
    if (
        stated.key != ("", Ref("Node", "", stated.ref.name))
        or stated.ref.name in live.snapshot.nodes
    ):
        return False
    return not any(dig(stated.data, "status", each) for each in ("allocatable", "capacity"))


def _same_templates(stated: Stated, base: Stated | None, live: Live) -> Iterator[tuple[Ref, bool]]:
    """Say of each live revision whether it has the very template, which then starts no rollout."""
    assert stated.manifest
    template = template_in(stated.data)
    for ref in lookalike_revisions(stated.manifest, live.snapshot):
        found, is_whole = live.template(ref) or (None, False)
        is_same = found is not None and not starts_a_rollout(template, found)
        # Where a snapshot cannot tell, the base is taken to be what runs.
        if base and not is_whole and ref == stated.ref:
            yield ref, not starts_a_rollout(template, template_in(base.data))
        elif is_same or is_whole:
            yield ref, is_same


def _unjudged(
    objects: _Objects, base: _Objects, dropped: list[Stated], live: Live
) -> Iterator[NotChecked]:
    changed = [each for key, each in objects.items() if not each.asks_the_same_as(base.get(key))]
    inputs = [each for each in (*changed, *dropped) if each.is_config or each.manifest]
    for key, each in objects.items():
        why = "" if each.manifest else why_unjudged(each, base.get(key))
        if _is_sizeless(each, live):
            why = "It states no status.allocatable, so its size is not known."
        if why and each.asks_the_same_as(base.get(key)):
            used = _first_used(each, inputs)
            why = f"It uses {used.kind} {used.name}, which changes. {why}" if used else ""
        if why:
            is_workload = has_pod_template(each.data.get("spec")) and each.ref.kind != "HelmRelease"
            yield NotChecked(each.ref, why, each.locate(()), is_workload=is_workload)


def _first_used(user: Stated, others: list[Stated]) -> Ref | None:
    """A HelmRelease takes values from a ConfigMap, and a Rollout its template from a Deployment."""
    texts, workload = user.texts, dig(user.data, "spec", "workloadRef", "name")
    beside = (each for each in others if each.ref.namespace == user.ref.namespace)
    used = (
        s.ref for s in beside if (s.ref.name in texts if s.is_config else s.ref.name == workload)
    )
    return next(used, None)
