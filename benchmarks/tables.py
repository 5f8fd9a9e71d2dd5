"""The figures as Markdown tables, each beside its goal."""

from typing import NamedTuple

from benchmarks.cluster import PODS_PER_NODE


class Goal(NamedTuple):
    what: str
    figure: str
    against: str
    baseline: str
    # The figure may be at most this many times the baseline.
    factor: float
    # The same for the smallest size, where that has a goal too.
    factor_when_small: float | None = None


ATTEMPT = "kube-scheduler's failed attempt"
GOALS = (
    Goal("All filters on all nodes, the pod", "filters pod", ATTEMPT, "attempt pod", 1),
    Goal("All filters on all nodes, the rollout", "filters rollout", ATTEMPT, "attempt rollout", 1),
    Goal("Whole report, the pod", "report pod", ATTEMPT, "attempt pod", 10),
    Goal("Whole report, the rollout", "report rollout", ATTEMPT, "attempt rollout", 10),
    Goal("Command to thread, p95", "command", "one download", "download", 1 / 10),
    Goal("The same under churn", "command in churn", "on a quiet cluster", "command", 2),
    Goal("Cold `explain`", "explain", "downloading the pages", "pages", 1.25),
    Goal("Cold `explain`", "explain", "`kubectl get`", "kubectl", 1 / 7, 0.15),
    Goal("`check` of 50 workloads", "check", "`explain -f`", "explain file", 3, 3),
    Goal("Memory of `serve`", "serve memory", "kube-scheduler's", "scheduler memory", 1 / 2),
    Goal("Memory as churn ends", "memory late", "as it began", "memory early", 1.05),
)
GROWTH_ALLOWED = 1.2
REPORTS_FOR_A_LIST = 10
SLOWER_WHEN_BUSY, LARGER_AS_A_FLEET = 2, 1.5
IN_MEMORY = {
    "index": "Indexing the decoded objects",
    "first report": "The first report, cold",
    **{goal.figure: goal.what for goal in GOALS[:4]},
    "memory": "Memory of the process",
}


def _spelled(figures, name):
    return f"{figures[name] / 2**20:,.0f} MiB" if "memory" in name else _time(figures[name])


def _time(value):
    return f"{value:.1f} s" if value >= 1 else f"{value * 1000:.3g} ms"


def _verdict(ratio, allowed):
    return f"{ratio:.2f}× | ≤ {allowed:.3g}× | {'met' if ratio <= allowed else '**missed**'}"


def _size(nodes):
    return f"{nodes:,} nodes, {nodes * PODS_PER_NODE:,} pods"


def _table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def against_baselines(by_size):
    few, many = min(by_size), max(by_size)
    rows = [
        [
            f"{goal.what} / {goal.against}",
            f"{nodes:,}",
            f"{_spelled(figures, goal.figure)} / {_spelled(figures, goal.baseline)}",
            _verdict(figures[goal.figure] / figures[goal.baseline], factor),
        ]
        for goal in GOALS
        for nodes, factor in {few: goal.factor_when_small, many: goal.factor}.items()
        if factor and goal.figure in (figures := by_size[nodes])
    ]
    return _table(["What / against what", "Nodes", "Figures", "Ratio", "Goal", "Result"], rows)


def growth(by_size):
    few, many = min(by_size), max(by_size)
    shared = {goal.figure: goal.what for goal in GOALS if goal.figure in by_size[few]}
    shared.pop("command in churn")
    rows = [
        [what, _verdict(by_size[many][name] / by_size[few][name], GROWTH_ALLOWED * many / few)]
        for name, what in shared.items()
    ]
    return _table([f"From {few:,} to {many:,} nodes", "Growth", "Goal", "Result"], rows)


def worst_hour(by_size, members):
    few, many = min(by_size), max(by_size)
    small, large = by_size[few], by_size[many]
    busy = f"An easy command, while hard incidents take {large['busy share']:.0%} of a core / idle"
    rows = [
        [
            busy,
            f"{_spelled(large, 'easy busy')} / {_spelled(large, 'easy idle')}",
            _verdict(large["easy busy"] / large["easy idle"], SLOWER_WHEN_BUSY),
        ],
        [
            f"Memory for {members} clusters of {few:,} nodes / for one of {many:,}",
            f"{_spelled(small, 'fleet memory')} / {_spelled(large, 'fleet memory')}",
            _verdict(small["fleet memory"] / large["fleet memory"], LARGER_AS_A_FLEET),
        ],
    ]
    return _table(["The bot", "Figures", "Ratio", "Goal", "Result"], rows)


def in_memory(nodes, figures):
    rows = [[what, _spelled(figures, name)] for name, what in IN_MEMORY.items()]
    return _table(["In memory", _size(nodes)], rows)


def all_stuck(sizes, growth, replicas, by_replicas, pods, listing):
    def row(what, figure, baseline, allowed):
        return [what, f"{_time(figure)} / {_time(baseline)}", _verdict(figure / baseline, allowed)]

    few, many = sizes
    rows = [
        row(
            f"`{shape}`: `explain {question}`, size {many:,} / size {few:,}",
            large,
            small,
            GROWTH_ALLOWED * many / few,
        )
        for (shape, question), (small, large) in growth.items()
    ]
    rows += [
        row(f"`explain {question}`, {replicas[1]:,} replicas / {replicas[0]:,}", large, small, 3)
        for question, (small, large) in by_replicas.items()
    ]
    listed = f"Listing {pods:,} stuck pods on {pods // 2:,} nodes / one whole report"
    rows.append(row(listed, *listing[:2], REPORTS_FOR_A_LIST))
    rows.append(row("The same, each repeated on one snapshot", *listing[2:], REPORTS_FOR_A_LIST))
    return _table(["When everything is stuck", "CPU time", "Ratio", "Goal", "Result"], rows)


def open_incidents(number, figures):
    def row(what, shown, goal, met):
        return [what, shown, goal, "met" if met else "**missed**"]

    share, calls, told = (figures[name] for name in ("idle share", "idle calls", "all told"))
    rows = [
        row("Share of a core, while idle", f"{share:.1%}", "< 5%", share < 0.05),
        row("Calls to Slack, while idle", str(calls), "0", not calls),
        row("Until all are told of their end", f"{told:.1f} s", "≤ 30 s", told <= 30),
    ]
    return _table(
        [f"{number} open threads, in {number} channels", "Figure", "Goal", "Result"], rows
    )


def history(number, figures):
    share, easy = figures["idle share"], figures["easy"]
    rows = [
        [what, f"{_time(figures[name])} / {_time(easy)}", _verdict(figures[name] / easy, 2)]
        for name, what in {
            "week": "`--history` / an easy command",
            "month": "`--history --since 30d` / the same",
        }.items()
    ]
    met = "met" if share < 0.05 else "**missed**"
    rows.append(["Share of a core, while idle", f"{share:.1%}", f" | < 5% | {met}"])
    return _table([f"{number:,} past incidents", "Figures", "Ratio", "Goal", "Result"], rows)
