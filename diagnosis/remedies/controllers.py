"""The workload controllers, as far as they decide which pods exist. A placed pod becomes ready."""

from diagnosis.model.workload import ReplicaSet
from diagnosis.remedies.rivals import runs_on
from diagnosis.remedies.world import Member, World
from diagnosis.scheduling.admission.defaults import as_daemon
from diagnosis.workloads.pods import rollout_limits, wanted


class Controller:
    """Keeps a number of pods, and never replaces one: a ReplicaSet, a Job, a bare pod."""

    def __init__(self, world: World) -> None:
        self.world = world

    @property
    def wanted(self) -> int:
        return wanted(self.world.workload)

    @property
    def members(self) -> list[Member]:
        return list(self.world.members.values())

    def step(self) -> bool:
        """Reconcile once, and return whether that changed anything."""
        return self._resize(self.members, self.wanted, self.world.revision)

    def is_outdated(self, member: Member) -> bool:
        """Whether the controller still means to replace this pod."""
        return False

    def done(self) -> bool:
        placed = all(member.node and not self.is_outdated(member) for member in self.members)
        return placed and len(self.members) == self.wanted > 0

    def _resize(self, members: list[Member], size: int, revision: str) -> bool:
        surplus = self.world.victims(members)[: len(members) - size] if len(members) > size else []
        for member in surplus:
            self.world.delete(member)
        changed = bool(surplus)
        for _ in range(size - len(members)):
            if not self.world.create(revision):
                break
            changed = True
        return changed


class DeploymentController(Controller):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        revisions = world.plan.situation.history.revisions
        oldest_first = sorted(revisions, key=lambda each: (each.source.created, each.source.name))
        # Each ReplicaSet's spec.replicas, by revision.
        self._sizes = {
            each.label: each.source.spec.replicas
            for each in oldest_first
            if isinstance(each.source, ReplicaSet)
        } or {"": len(world.members)}

    def is_outdated(self, member: Member) -> bool:
        return member.revision != self.world.revision

    def step(self) -> bool:
        before = dict(self._sizes)
        changed = False
        for revision, size in before.items():
            changed |= self._resize(self._of(revision), size, revision)
        spec = self.world.workload.spec
        active = [revision for revision, size in before.items() if size]
        if len(active) == 1 and before[active[0]] > self.wanted:
            self._sizes[active[0]] = self.wanted
        elif changed or spec.paused:
            pass
        elif spec.strategy.type == "Recreate":
            old = any(map(self.is_outdated, self.members))
            self._sizes = dict.fromkeys(before, 0) | {
                self.world.revision: 0 if old else self.wanted
            }
        else:
            self._roll()
        return changed or self._sizes != before

    def _of(self, revision: str) -> list[Member]:
        return [member for member in self.members if member.revision == revision]

    def _roll(self) -> None:
        sizes, new, replicas = self._sizes, self.world.revision, self.wanted
        surge, unavailable = rollout_limits(self.world.workload, replicas)
        total, size = sum(sizes.values()), sizes.setdefault(new, 0)
        growth = min(max(replicas + surge - total, 0), replicas - size)
        if growth:
            sizes[new] += growth
            return
        ready = {revision: sum(m.ready for m in self._of(revision)) for revision in sizes}
        minimum = replicas - unavailable
        allowance = total - minimum - (size - ready[new])
        if allowance <= 0:
            return
        old = [revision for revision in sizes if revision != new]
        # Old pods that serve nothing go first, then as many serving ones as can be spared.
        for revision in old:
            cut = max(min(allowance, sizes[revision] - ready[revision]), 0)
            sizes[revision], allowance = sizes[revision] - cut, allowance - cut
        spare = max(sum(ready.values()) - minimum, 0)
        for revision in old:
            cut = min(spare, sizes[revision])
            sizes[revision], spare = sizes[revision] - cut, spare - cut


class StatefulSetController(Controller):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        # Without a stated partition, ordinals below this count come back at the old revision.
        self._current_replicas = world.workload.status.current_replicas

    def _ordinal(self, name: str) -> int:
        number = name.rpartition("-")[2]
        return int(number) - self.world.workload.spec.ordinals.start if number.isdecimal() else -1

    @property
    def _partition(self) -> int | None:
        """The first ordinal that is updated. None: none is, until it is deleted."""
        strategy = self.world.workload.spec.update_strategy
        if strategy.type != "RollingUpdate":
            return None
        return strategy.rolling_update.partition if strategy.rolling_update else 0

    def is_outdated(self, member: Member) -> bool:
        updated = self._partition is not None and self._ordinal(member.pod.name) >= self._partition
        return updated and member.revision != self.world.revision

    def _revision_for(self, ordinal: int) -> str:
        workload = self.world.workload
        boundary = self._partition or 0
        if self._partition is not None and workload.spec.update_strategy.rolling_update is None:
            boundary = self._current_replicas
        current = workload.status.current_revision
        return (
            current
            if ordinal < boundary and current in self.world.templates
            else self.world.revision
        )

    def step(self) -> bool:
        world, spec = self.world, self.world.workload.spec
        ordered, changed = spec.pod_management_policy != "Parallel", False
        for ordinal in range(self.wanted):
            name = f"{world.workload.name}-{ordinal + spec.ordinals.start}"
            if name not in world.members:
                changed |= world.create(self._revision_for(ordinal), name)
            if ordered and not (name in world.members and world.members[name].ready):
                return changed
        last_first = sorted(self.members, key=lambda m: self._ordinal(m.pod.name), reverse=True)
        for member in [] if changed else last_first:
            ordinal = self._ordinal(member.pod.name)
            if self.is_outdated(member) or not 0 <= ordinal < self.wanted:
                self._current_replicas = min(self._current_replicas, max(ordinal, 0))
                world.delete(member)
                return True
            if not member.ready:
                break
        return changed


class DaemonSetController(Controller):
    def _nodes(self) -> list[str]:
        spec = as_daemon(self.world.workload.spec.template.spec)
        self.world.budget.spend(len(self.world.snapshot.nodes) // 2)
        return [node.name for node in self.world.snapshot.nodes.values() if runs_on(spec, node)]

    @property
    def wanted(self) -> int:
        return len(self._nodes())

    def is_outdated(self, member: Member) -> bool:
        rolling = self.world.workload.spec.update_strategy.type == "RollingUpdate"
        return rolling and member.revision != self.world.revision

    def _may_stay(self, name: str) -> bool:
        """A NoSchedule taint stops new pods, and leaves alone the one that is there or waits."""
        node, spec = (
            self.world.snapshot.nodes.get(name),
            as_daemon(self.world.workload.spec.template.spec),
        )
        evicting = (
            tuple(taint for taint in node.taints if taint.effect == "NoExecute") if node else ()
        )
        return node is not None and spec.selects(node.labels, name) and spec.tolerates_all(evicting)

    def done(self) -> bool:
        served = {member.node for member in self.members if not self.is_outdated(member)}
        nodes = self._nodes()
        return bool(nodes) and served >= set(nodes) and all(member.node for member in self.members)

    def step(self) -> bool:
        world = self.world
        by_node: dict[str, list[Member]] = {name: [] for name in self._nodes()}
        doomed: list[Member] = []
        for member in self.members:
            name = member.node or member.pod.spec.pinned_to
            if name in by_node or not self._may_stay(name):
                by_node.get(name, doomed).append(member)
        surge, unavailable = rollout_limits(world.workload, len(by_node))
        for members in () if surge else by_node.values():
            # Without a surge a node has one pod: the oldest, which is a placed one if any is.
            members.sort(key=lambda member: not member.node)
            doomed += members[1:]
            del members[1:]
        for member in doomed:
            world.delete(member)
        spec = world.workload.spec.template.spec
        if not (spec.affinity.pod_affinity.required or spec.affinity.pod_anti_affinity.required):
            # Nodes are independent, so the pace changes nothing but the work, unless it is zero.
            stalled = sum(
                any(not m.ready and not self.is_outdated(m) and m.node != "" for m in ms)
                for ms in by_node.values()
            )
            if stalled < (surge or unavailable):
                surge, unavailable = (len(by_node), 0) if surge else (0, len(by_node))
        busy = sum(not all(m.ready for m in members) or not members for members in by_node.values())
        changed = bool(doomed)
        for name, members in by_node.items():
            old = [member for member in members if self.is_outdated(member)]
            new = [member for member in members if not self.is_outdated(member)]
            may_begin = old and not new and (not old[0].ready or busy < (surge or unavailable))
            busy += bool(may_begin and old[0].ready)
            if not members or (may_begin and surge):
                changed |= world.create(world.revision, node=name)
            elif old and (may_begin or (new and new[0].ready) or not old[0].ready):
                world.delete(old[0])
                changed = True
        return changed


CONTROLLERS: dict[str, type[Controller]] = {
    "Deployment": DeploymentController,
    "StatefulSet": StatefulSetController,
    "DaemonSet": DaemonSetController,
}
