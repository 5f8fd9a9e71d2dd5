"""What a diagnosis could not see, of what bears on it."""

from diagnosis.causes.situation import Situation
from diagnosis.causes.stages import Assessment
from diagnosis.model.workload import Deployment
from diagnosis.wording import count


def doubts(situation: Situation, assessment: Assessment) -> list[str]:
    """List the gaps that could make a simulation wrong. While there is one, nothing is verified."""
    snapshot, subject = situation.snapshot, situation.subject
    found = list(assessment.doubts)
    if assessment.stage in ("running", "finished"):
        return found
    needs = {"Node": "no node could be tried", "Pod": "what takes up the nodes is not known"}
    if isinstance(subject, Deployment):
        needs["ReplicaSet"] = "its rollout could not be followed"
    elif subject.kind in ("StatefulSet", "DaemonSet"):
        needs["ControllerRevision"] = "its rollout could not be followed"
    if (owner := subject.controller) and owner.kind in snapshot.unread and owner.kind != "Node":
        needs[owner.kind] = f"the {owner.kind} that owns it is not known"
    found += _unread(situation, needs)
    for kind in ("Node", "Pod"):
        if skipped := [each for each in snapshot.skipped if each.ref.kind == kind]:
            ref, reason = skipped[0]
            first = (
                f" ({ref.name}: {reason})"
                if not ref.namespace or situation.may_name(ref.namespace)
                else ""
            )
            found.append(
                f"{count(len(skipped), kind)} could not be decoded and"
                f" {'was' if len(skipped) == 1 else 'were'} left out{first}."
            )
    # A node that a kubelet runs always has system pods, so this is a dump of one namespace.
    real = any(state.node.status.node_info.kubelet_version for state in snapshot.nodes.values())
    if real and not snapshot.server_version and list(snapshot.namespaces) == [subject.namespace]:
        found.append(
            f"Only the pods of namespace {subject.namespace} were read, so the nodes may be fuller"
            " than they look."
        )
    return found


def blind_spots(situation: Situation, assessment: Assessment) -> list[str]:
    """List the gaps that leave the diagnosis standing, but thinner."""
    if assessment.stage in ("running", "finished"):
        return []
    needs = {"Event": "what the kubelet, a controller or an autoscaler reported is not known"}
    if situation.workload:
        needs |= dict.fromkeys(
            ("LimitRange", "ResourceQuota"), "new pods may be refused or resized"
        )
    if assessment.stage == "not-started" and assessment.pod and any(assessment.pod.claims()):
        needs |= dict.fromkeys(
            ("PersistentVolumeClaim", "PersistentVolume"), "its volumes were not followed"
        )
    found = _unread(situation, needs)
    for ref, reason in situation.snapshot.skipped:
        if ref.kind not in ("Node", "Pod") and ref.namespace in ("", situation.namespace):
            found.append(f"{ref.kind} {ref.name} could not be decoded and was left out ({reason}).")
    return found[:10]


def _unread(situation: Situation, needs: dict[str, str]) -> list[str]:
    unread = situation.snapshot.unread
    return [
        f"{kind} objects were not read ({unread[kind]}), so {loss}."
        for kind, loss in needs.items()
        if kind in unread
    ]
