"""The command line. Each command imports what it needs, so that it starts quickly."""

import io
import re
import sys
from dataclasses import replace
from enum import StrEnum
from typing import Annotated, NoReturn

import typer

from bot.app.exit_status import BAD_INPUT, CANNOT_TELL, NO_CLUSTER, OTHER_FAILURE, WOULD_STICK
from bot.errors import BadPolicy
from bot.kube.errors import BadConfig, BadFile, ClusterError
from bot.terminal.pipes import outlive_readers
from bot.terminal.safety import escape_controls
from bot.terminal.sources import Query
from diagnosis import SUGGESTIONS, AmbiguousTarget, Options, TargetError, Verdict, spelled
from diagnosis.wording import listing

# An error is one or two lines.
_LONGEST_ERROR = 300
# Real matches get more room than suggestions.
_MOST_MATCHES = 2 * SUGGESTIONS


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"


class CheckOutput(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    GITHUB = "github"


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"whypending {version('whypending')}")
        raise typer.Exit


TargetArgument = Annotated[
    str | None,
    typer.Argument(
        metavar="TARGET",
        help="NAME, NAMESPACE/NAME or KIND/NAME of a pod, its owner or a node. A prefix is enough.",
    ),
]
NamespaceOption = Annotated[str | None, typer.Option("--namespace", "-n", help="The namespace.")]
ContextOption = Annotated[str | None, typer.Option(help="The kubeconfig context to use.")]
KubeconfigOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="The kubeconfig to use.")
]
PolicyOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", envvar="WHYPENDING_POLICY", help="A YAML file of remedies never to show."
    ),
]
SchedulerOption = Annotated[
    list[str] | None,
    typer.Option(
        "--scheduler-name",
        metavar="NAME",
        envvar="WHYPENDING_SCHEDULER_NAMES",
        help="Another schedulerName under which kube-scheduler runs. Can be repeated.",
    ),
]
VersionOption = Annotated[
    bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
]


def _options(
    context: str | None, kubeconfig: str | None, policy: str | None, schedulers: list[str] | None
) -> Options:
    names = frozenset(" ".join(schedulers or ()).replace(",", " ").split())
    options = Options(context=context, kubeconfig=kubeconfig, scheduler_names=names)
    if not policy:
        return options
    from bot.policy_file import read_policy

    return replace(options, policy=read_policy(policy))


def _app() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


app, plugin = _app(), _app()


@app.callback(invoke_without_command=True)
def whypending(context: typer.Context, version: VersionOption = False) -> None:
    """Says why a Kubernetes pod is Pending, and proves its fixes."""
    if context.invoked_subcommand is None:
        print(context.get_help())


@app.command()
@plugin.command()
def explain(
    target: TargetArgument = None,
    namespace: NamespaceOption = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")
    ] = False,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    files: Annotated[
        list[str] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="FILE",
            help="Read a dump, a folder of them, or - for standard input. Can be repeated.",
        ),
    ] = None,
    output: Annotated[Output, typer.Option("--output", "-o", case_sensitive=False)] = Output.TEXT,
    policy: PolicyOption = None,
    schedulers: SchedulerOption = None,
) -> None:
    """Say why TARGET is Pending and how to fix it. Without TARGET, list everything stuck."""
    from bot.terminal import commands

    query = Query(target, namespace, all_namespaces, context, kubeconfig, files or [])
    options = _options(context, kubeconfig, policy, schedulers)
    commands.explain(query, options, as_json=output is Output.JSON)


@app.command()
def check(
    manifests: Annotated[
        list[str] | None,
        typer.Argument(metavar="MANIFEST", help="A file, a folder, or - for standard input."),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="For the manifests that name none.")
    ] = None,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
    dumps: Annotated[
        list[str] | None,
        typer.Option(
            "--filename", "-f", metavar="DUMP", help="Use this snapshot or dump as the cluster."
        ),
    ] = None,
    base: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MANIFEST",
            help="The same source before the change. What only it has is pruned. Can be repeated.",
        ),
    ] = None,
    drain: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NODES", help="What if these are drained? A name or a label selector."
        ),
    ] = None,
    replaced: Annotated[
        list[str] | None,
        typer.Option(
            "--replace", metavar="NODES", help="What if each in turn is replaced by a like new one?"
        ),
    ] = None,
    lose: Annotated[
        list[str] | None, typer.Option(metavar="NODES", help="What if these become unreachable?")
    ] = None,
    output: Annotated[
        CheckOutput, typer.Option("--output", "-o", case_sensitive=False)
    ] = CheckOutput.TEXT,
    policy: PolicyOption = None,
    schedulers: SchedulerOption = None,
) -> None:
    """Say whether pods will get nodes after manifests, a drain, an upgrade or an outage.

    It changes nothing. Exits with 0 if all fit, 4 if any would or may stick, and 5 if unknown.
    """
    if base and not manifests:
        raise typer.BadParameter(
            "--base is the source before a change: give the MANIFEST after it."
        )
    if not (manifests or drain or lose or replaced):
        hint = " -f is for a dump of the cluster: give a manifest without it." if dumps else ""
        raise typer.BadParameter(f"give a MANIFEST, --drain, --replace or --lose.{hint}")
    from bot.terminal import check as command

    request = command.Request(
        manifests or [], namespace, dumps or [], drain or [], lose or [], replaced or [], base or []
    )
    found = command.forecast(request, _options(context, kubeconfig, policy, schedulers))
    command.show(found, output)
    statuses = {Verdict.FITS: 0, Verdict.NEEDS_NODES: 0, Verdict.UNKNOWN: CANNOT_TELL}
    raise typer.Exit(statuses.get(found.verdict, WOULD_STICK))


@app.command()
def snapshot(
    target: TargetArgument = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    kubeconfig: KubeconfigOption = None,
) -> None:
    """Print the fields that a diagnosis reads, and no others, for `explain -f`.

    It covers TARGET's namespace, or the one given, or else the whole cluster.
    """
    from bot.terminal import commands

    everything = target is None and namespace is None
    commands.write_snapshot(Query(target, namespace, everything, context, kubeconfig, []))


@app.command()
def demo() -> None:
    """Show bundled incidents as their Slack threads. Needs no cluster and no Slack."""
    from bot.app.demo import show_demo

    show_demo()


@app.command()
def serve(policy: PolicyOption = None) -> None:
    """Run the Slack bot, with its settings from the environment."""
    from bot.app import server

    raise typer.Exit(server.serve(policy))


@app.command()
def doctor(
    post_sample: Annotated[
        str | None,
        typer.Option(
            metavar="CHANNEL",
            help="Also post a sample thread in this Slack channel: an ID, or a name without #.",
        ),
    ] = None,
) -> None:
    """Check cluster access, RBAC, Slack and Argo CD, and say what to fix."""
    from bot.settings import CHANNEL

    if post_sample is not None and not re.fullmatch(CHANNEL, post_sample):
        raise typer.BadParameter("--post-sample needs a channel's ID or name, such as C012AB3CD.")
    from bot.app import doctor

    raise typer.Exit(doctor.doctor(post_sample))


def main() -> None:
    _run(app, "whypending")


def kubectl_plugin() -> None:
    _run(plugin, "kubectl whypending")


def _run(command: typer.Typer, name: str) -> None:
    outlive_readers()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        sys.exit(command(prog_name=name, standalone_mode=False))
    except typer.TyperException as error:
        _fail(BAD_INPUT, error.format_message(), f"See {name} --help.")
    except TargetError as error:
        _fail(BAD_INPUT, error.problem, _advice(error))
    except (BadFile, BadPolicy, BadConfig) as error:
        _fail(BAD_INPUT, str(error))
    except ClusterError as error:
        _fail(NO_CLUSTER, str(error))
    except Exception as error:
        import traceback

        where = traceback.extract_tb(error.__traceback__)[-1]
        problem = f"Internal error: {error!r}"[:_LONGEST_ERROR]
        _fail(OTHER_FAILURE, problem, f"Please report it: {where.name}, line {where.lineno}.")


def _advice(error: TargetError) -> str:
    names = map(spelled, error.choices)
    if isinstance(error, AmbiguousTarget):
        return f"Name one of them: {listing(names, _MOST_MATCHES, 'or')}"
    return f"Did you mean {listing(names, SUGGESTIONS, 'or')}?" if error.choices else ""


def _fail(status: int, problem: str, advice: str = "") -> NoReturn:
    for line in filter(None, (f"error: {problem}", advice)):
        print(escape_controls(line), file=sys.stderr)
    sys.exit(status)
