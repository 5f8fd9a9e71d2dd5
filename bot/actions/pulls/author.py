"""Pushes a proposal's commit, proves it, and opens it. It can start over after any step."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from bot.actions.pulls import description, proof
from bot.actions.pulls.description import Description
from bot.actions.pulls.drafting import drafts_of
from bot.actions.pulls.offer import suspects_in
from bot.actions.pulls.record import MOST_PUSHES, Proposal
from bot.cluster.cluster import Cluster
from bot.cluster.workloads import LiveWorkload
from bot.errors import Refused
from bot.gitops.argocd.api import ArgoCD
from bot.gitops.commits.draft import Draft
from bot.gitops.deployers.deployer import Deployer
from bot.gitops.deployers.finding import find_deployer
from bot.gitops.files.tree import File
from bot.gitops.forges.forge import Forge
from bot.gitops.forges.repository import BranchMoved, Pull, Repository
from diagnosis import FieldEdit, Ref, Suspects

# A busy branch never stands still, so after this many pushes a proof may be a commit behind.
_PUSHES_FOR_A_MOVING_BRANCH = 3

# Counts the push, and stores that.
BeforePush = Callable[[Repository], Awaitable[Proposal]]


class Opened(NamedTuple):
    repository: Repository
    pull: Pull
    deployer: Ref
    pushes: int
    # None for one that was open already.
    description: Description | None = None


@dataclass(frozen=True)
class Author:
    cluster: Cluster
    argo: ArgoCD | None
    forge: Forge

    async def open(self, proposal: Proposal, before_push: BeforePush) -> Opened:
        """Raises `Refused`, `BranchMoved` or a service's error, and may leave the branch behind."""
        api, ref = self.cluster.api, proposal.workload
        if not (workload := await LiveWorkload.read(api, ref, proposal.uid)):
            raise Refused(f"{ref} has been deleted.")
        deployer = await find_deployer(api, self.argo, self.forge, workload, proposal.manager)
        branches = [replace(proposal, pushes=n).branch for n in range(1, MOST_PUSHES + 1)]
        for repository in (each.repository for each in deployer.trees):
            found = await repository.find_pulls(branches)
            for pushes, branch in enumerate(branches, start=1):
                if branch in found:
                    return Opened(repository, found[branch], deployer.ref, pushes)
        if proposal.repository:
            await remove_branch(self.forge.repository(proposal.repository), proposal)
        drafts = await drafts_of(deployer, ref, await self._change(proposal))
        refusals = []
        for draft in drafts:
            repository = draft.tree.repository
            proposal = await before_push(repository)
            # Someone may have kept the branch of a pull request that was closed.
            while await repository.head(proposal.branch):
                proposal = await before_push(repository)
            try:
                return await self._try(proposal, deployer, draft)
            except Refused as refusal:
                refusals.append(refusal)
                await remove_branch(repository, proposal)
        raise refusals[0]

    async def _change(self, proposal: Proposal) -> Suspects | tuple[FieldEdit, ...]:
        """An older record has its suspects as digests of another form, so they are found again."""
        if not isinstance(proposal.change, Suspects) or suspects_in(proposal.detail):
            return proposal.change
        undo = (await self.cluster.diagnose_fresh(proposal.workload)).undo
        if not (undo and undo.suspects):
            raise Refused("I was upgraded meanwhile, and no longer know which change to undo.")
        return undo.suspects

    async def _try(self, proposal: Proposal, deployer: Deployer, draft: Draft) -> Opened:
        (repository, base, head), branch, cluster = draft.tree, proposal.branch, self.cluster
        message = description.commit_message(proposal, draft)
        commit = await repository.push(base, head, branch, message, draft.files)
        before, after = await proof.rendered(deployer, draft, commit, proposal.workload, cluster)
        if deployer.proves:
            await proof.require_fit(cluster, proposal, after)
        files = [File(draft.tree, path) for path in draft.files]
        readers = await deployer.other_readers(files, cluster.visible)
        if proposal.pushes <= _PUSHES_FOR_A_MOVING_BRANCH and await repository.head(base) != head:
            raise BranchMoved
        words = Description(
            proposal, deployer, draft, commit, before, after, readers, cluster.visible
        )
        pull = await repository.open_pull(branch, base, description.title(proposal), words.body())
        return Opened(repository, pull, deployer.ref, proposal.pushes, words)


async def remove_branch(repository: Repository, proposal: Proposal) -> None:
    """Leave it if someone else has pushed to it."""
    if head := await repository.head(proposal.branch):
        last = (await repository.history(head, "", 1))[0]
        if last.message.strip().endswith(description.trailer(proposal)):
            await repository.delete_branch(proposal.branch)
