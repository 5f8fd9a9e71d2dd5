"""An Argo CD app that has a source hydrator in place of a source."""

from types import SimpleNamespace

import pytest

from bot.errors import Refused
from bot.gitops.argocd import history
from bot.gitops.argocd.api import App

DRY = {"repoURL": "https://git.example/shop", "targetRevision": "main", "path": "apps/web"}
SYNCED = DRY | {"targetRevision": "env/prod", "path": "web"}
HYDRATOR = {"drySource": DRY, "syncSource": {"targetBranch": "env/prod", "path": "web"}}


@pytest.mark.parametrize(
    ("fields", "where"),
    [
        ({}, "main"),
        ({"drySource": DRY | {"targetRevision": "HEAD"}}, "its default branch"),
        ({"hydrateTo": {"targetBranch": "env/next"}}, "main, then promote env/next to env/prod"),
    ],
)
async def test_its_rollback_is_refused_with_the_branch_to_revert_on(fields, where):
    entries = [{"id": number, "revision": str(number) * 40, "source": SYNCED} for number in (0, 1)]
    application = {"spec": {"sourceHydrator": HYDRATOR | fields}, "status": {"history": entries}}
    app, workload = App(None, "argocd", "web"), SimpleNamespace(ref=None)

    with pytest.raises(Refused, match=f"hydrator.*on {where}. Do not revert on env/prod") as raised:
        await history.search(None, app, application, workload, {}, 1)

    assert raised.value.command == "git log --oneline -5 -- apps/web"


def test_it_counts_as_a_reader_of_its_dry_repository():
    assert history.sources_of({"sourceHydrator": HYDRATOR}) == [DRY]
