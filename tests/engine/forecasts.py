"""Asks for forecasts of the objects that `scenes` builds."""

import yaml

from bot.files.documents import written_documents
from bot.files.manifests import Manifests
from bot.files.scenario import scenario
from bot.files.stated import Live
from bot.kube.plain import template_in
from diagnosis import Options, check
from tests.engine.scenes import NOW, snapshot_of
from tests.lab.builders import namespace


def _read(manifests):
    read = Manifests()
    for written in written_documents(yaml.dump_all(manifests, Dumper=yaml.CSafeDumper).encode()):
        read.add(written, "app.yaml", "default")
    return read


def forecast(
    cluster,
    *manifests,
    base=None,
    drain=(),
    lose=(),
    replace=(),
    options=None,
    whole=True,
    **settings,
):
    """Without `whole`, the cluster is as a snapshot has it: slim templates, and no Secrets."""
    objects = [o for each in cluster for o in (each if isinstance(each, list) else [each])]
    snapshot = snapshot_of(namespace("default"), objects, **settings)
    named = {(o["kind"], o["metadata"]["name"]): o for o in objects}
    live = Live(
        snapshot,
        template=lambda ref: (template_in(named[ref.kind, ref.name]), whole),
        exists=lambda ref: (ref.kind, ref.name) in named if whole else None,
    )
    change = scenario(_read(manifests), None if base is None else _read(base), live)
    change = change._replace(drain=drain, lose=lose, replace=replace)
    return check(snapshot, change, NOW, options or Options())


def verdicts(found):
    return {each.subject.name: each.verdict for each in found.workloads}


def only(found):
    (one,) = found.workloads
    return one


def codes(one):
    return [each.code for each in one.causes]
