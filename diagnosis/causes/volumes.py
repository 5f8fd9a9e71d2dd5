"""Causes that tie a volume to nodes: where it is, where it can be made, who has it."""

from diagnosis.causes.claims import describe_claim, no_volume_for
from diagnosis.causes.explanation import Explanation, NextStep, Scene
from diagnosis.causes.label_typos import values_of
from diagnosis.causes.nodes import describe_node
from diagnosis.model.migration import in_tree_disk
from diagnosis.model.quantity import spell, spell_roughly
from diagnosis.model.selectors import HOSTNAME, Requirement
from diagnosis.model.snapshot import Snapshot
from diagnosis.model.storage import (
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from diagnosis.model.volumes import ZONE_LABELS
from diagnosis.scheduling.blockers import (
    AttachLimit,
    ClaimInUse,
    DiskInUse,
    NoVolume,
    VolumeElsewhere,
)
from diagnosis.wording import agree, count, listing, nodes_that


def pins(volume: PersistentVolume) -> list[Requirement]:
    """List what a node needs in order to reach a volume, by its first term and its labels."""
    required = volume.spec.node_affinity.required
    terms = required.node_selector_terms[:1] if required else ()
    zones = [
        Requirement(current, "In", tuple(volume.labels[label].split("__")))
        for label, current in ZONE_LABELS.items()
        if label in volume.labels
    ]
    return [each for term in terms for each in term.match_expressions] + zones


def explain_elsewhere(scene: Scene) -> Explanation:
    hits = scene.hits(VolumeElsewhere)
    told = list(dict.fromkeys(_elsewhere(scene, hit) for hit in hits))
    if len({hit.volume for hit in hits}) > 1 and len(scene.nodes) == len(scene.snapshot.nodes):
        told[:2] = [f"No node can reach all its volumes. {' '.join(told[:2])}"]
    first = next(iter(hits))
    command = scene.situation.kubectl("describe", "pv", first.volume, namespaced=False)
    advice = "The pod must go where its volume is. A volume made anew elsewhere would be empty."
    step = NextStep(f"Look at volume {first.volume}", command, advice)
    return Explanation(scene.code, first.claim, told[0], told[1:3], step)


def _elsewhere(scene: Scene, hit: VolumeElsewhere) -> str:
    volume = scene.snapshot.get(PersistentVolume, "", hit.volume)
    assert volume
    where = (
        f"the label {hit.label}={volume.labels[hit.label]}"
        if hit.label
        else volume.spec.node_affinity.required
    )
    chain = f"Its claim {hit.claim} is bound to volume {volume.name}, which is tied to {where}."
    blockers = scene.verdicts.blockers
    if reachable := [
        each.name for each in scene.verdicts.standings if hit not in blockers[each.name]
    ]:
        only = f"Only {listing(reachable, 2)} can reach it"
        spec = scene.pod.spec
        if any(spec.selects(scene.snapshot.nodes[name].labels, name) for name in reachable):
            return f"{chain} {only}."
        selector = ", ".join(f"{key}={value}" for key, value in sorted(spec.node_selector.items()))
        return (
            f"{chain} {only}, but the pod selects"
            f" {selector or spec.affinity.node_affinity.required}."
        )
    return f"{chain} {_why_unreachable(volume, hit, scene.snapshot)}"


def _why_unreachable(volume: PersistentVolume, hit: VolumeElsewhere, snapshot: Snapshot) -> str:
    nodes, required = snapshot.nodes.values(), volume.spec.node_affinity.required
    if not hit.label and (matching := [n.name for n in nodes if volume.reaches(n.labels)]):
        plugin, _ = in_tree_disk(volume.spec) or (None, None)
        matches = nodes_that(matching, "matches", "match")
        if plugin and plugin.zone_label:
            return (
                f"{matches} that, but the scheduler goes by the label {plugin.zone_label}, which"
                f" the driver {plugin.driver} sets: is that driver running there?"
            )
        return (
            f"{matches} that, but this version of the scheduler takes the hostname for the node's"
            " name."
        )
    single = hit.label or not required or len(required.node_selector_terms) == 1
    for pin in pins(volume) if single else ():
        actual = values_of(pin.key, nodes)
        if pin.operator == "In" and not any(map(pin.accepts, actual)):
            if pin.key == HOSTNAME:
                return "That node is no longer in the cluster."
            if not actual:
                return f"No node has the label {pin.key}."
            return f"No node is there: they have {pin.key}={listing(actual, last='or')}."
    return "No node matches that."


def explain_no_volume(scene: Scene) -> Explanation:
    hits = scene.hits(NoVolume)
    told = [_no_volume(scene, hit, names) for hit, names in hits.items()]
    first = next(iter(hits))
    advice = {
        "selected-node": (
            "If that node is gone for good, remove the annotation, so that the scheduler chooses"
            " again."
        ),
        "no-provisioner": "Create a matching PersistentVolume on a node that the pod may use.",
    }
    step = describe_claim(scene.situation, first.claim, advice.get(first.why, ""))
    return Explanation(scene.code, first.claim, told[0], told[1:3], step)


def _no_volume(scene: Scene, hit: NoVolume, names: list[str]) -> str:
    snapshot = scene.snapshot
    claim = snapshot.get(PersistentVolumeClaim, scene.pod.namespace, hit.claim)
    kind = claim and snapshot.get(StorageClass, "", claim.class_name)
    assert claim and kind
    where = listing(names, 2)
    match hit.why:
        case "selected-node":
            node = claim.metadata.annotations.selected_node
            gone = "" if node in snapshot.nodes else ", which no longer exists"
            return (
                f"The annotation volume.kubernetes.io/selected-node reserves its claim {claim.name}"
                f" for node {node}{gone}."
            )
        case "no-provisioner":
            return (
                f"Its claim {claim.name} is of class {kind.name}, which makes no volumes, and on"
                f" {where} {no_volume_for(claim, snapshot)}"
            )
        case "topology":
            allowed = " or ".join(
                " and ".join(
                    str(Requirement(e.key, "In", e.values)) for e in term.match_label_expressions
                )
                for term in kind.allowed_topologies
            )
            keys = (e.key for term in kind.allowed_topologies for e in term.match_label_expressions)
            nodes = [snapshot.nodes[name] for name in names]
            actual = listing(value for key in keys for value in values_of(key, nodes))
            where += f" (in {actual})" if actual else ""
            return (
                f"Class {kind.name} can make the volume for claim {claim.name} only in its"
                f" allowedTopologies ({allowed}), which leave out {where}."
            )
    offered = [
        size.milli
        for each in snapshot.all(CSIStorageCapacity)
        if each.storage_class_name == kind.name
        and (size := each.maximum_volume_size or each.capacity)
        and each.node_topology
        and any(each.node_topology.matches(node.labels) for node in scene.nodes)
    ]
    room = f"at most {spell_roughly('storage', max(offered))}" if offered else "no capacity"
    return (
        f"Its claim {claim.name} needs {spell('storage', claim.size)} of class {kind.name}, and on"
        f" {where} {kind.provisioner} reports {room}."
    )


def explain_in_use(scene: Scene) -> Explanation:
    name_pods = scene.situation.name_pods
    claims, disks = list(scene.hits(ClaimInUse)), scene.hits(DiskInUse)
    told = [
        f"Its claim {hit.claim} is ReadWriteOncePod, and {name_pods([hit.holder])} is using it."
        for hit in claims
    ] + [
        f"Its disk {hit.disk} is already mounted on {listing(names, 2)} by"
        f" {name_pods([hit.holder])}."
        for hit, names in disks.items()
    ]
    topic = claims[0].claim if claims else next(iter(disks)).disk
    step = (
        describe_claim(scene.situation, topic)
        if claims
        else describe_node(scene.situation, scene.names[0])
    )
    return Explanation(scene.code, topic, told[0], told[1:3], step)


def explain_attach_limit(scene: Scene) -> Explanation:
    hit, names = next(iter(scene.hits(AttachLimit).items()))
    has = nodes_that(names, "has", "have")
    allowed = f"{agree(len(names), 'it', 'each')} can attach for {hit.driver}"
    lead = (
        f"{has} {hit.attached} of the {count(hit.limit, 'volume')} that {allowed}, and the pod"
        f" needs {hit.wanted} more."
    )
    return Explanation(scene.code, hit.driver, lead, step=describe_node(scene.situation, names[0]))
