"""What keeps a plan that fits in simulation from being called verified."""

from functools import cached_property

from diagnosis.causes.not_created import current_refusals, is_simulated
from diagnosis.causes.situation import Situation
from diagnosis.causes.stages import Assessment
from diagnosis.model.doubts import Doubt
from diagnosis.simulation.outcome import WorkloadOutcome


class StartNotSimulated(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return "the simulation cannot show whether a pod starts"


class MayBeRefused(Doubt, frozen=True):
    @property
    def message(self) -> str:
        return "admission may refuse the new pods too"


class Proof:
    """The doubts of one diagnosis, which hold for every plan."""

    def __init__(self, situation: Situation, assessment: Assessment, doubts: list[Doubt]) -> None:
        self._situation = situation
        self._doubts = (
            [StartNotSimulated(), *doubts] if assessment.stage == "not-started" else doubts
        )

    def doubts(self, outcome: WorkloadOutcome) -> list[Doubt]:
        refused = [MayBeRefused()] if outcome.created and self._is_refused_unpredictably else []
        return [*self._doubts, *refused, *outcome.doubts]

    @cached_property
    def _is_refused_unpredictably(self) -> bool:
        """Whether admission is refusing its pods by a rule that the simulation cannot run."""
        return not all(map(is_simulated, current_refusals(self._situation)))
