"""What admission adds to a pod, and what it or an eviction is checked against."""

from diagnosis.model.meta import Named, Object, Slim
from diagnosis.model.quantity import Quantity
from diagnosis.model.selectors import LabelSelector, Toleration
from diagnosis.model.storage import ObjectReference


class Namespace(Object, frozen=True):
    pass


class ServiceAccount(Object, frozen=True):
    """Only its name is kept."""


class Limit(Slim, frozen=True):
    type: str = ""
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}
    max_limit_request_ratio: dict[str, Quantity] = {}


class LimitRangeSpec(Slim, frozen=True):
    limits: tuple[Limit, ...] | None = None


class LimitRange(Object, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class Scope(Slim, frozen=True):
    scope_name: str
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class ScopeSelector(Slim, frozen=True):
    match_expressions: tuple[Scope, ...] = ()


class QuotaSpec(Slim, frozen=True):
    hard: dict[str, Quantity] = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class QuotaStatus(Slim, frozen=True):
    used: dict[str, Quantity] = {}


class ResourceQuota(Object, frozen=True):
    spec: QuotaSpec = QuotaSpec()
    status: QuotaStatus = QuotaStatus()


class Overhead(Slim, frozen=True):
    pod_fixed: dict[str, Quantity] = {}


class RuntimeScheduling(Slim, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object, frozen=True):
    overhead: Overhead = Overhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()


class PriorityClass(Object, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class WebhookClient(Slim, frozen=True):
    """A webhook's URL is left out: it can hold a token."""

    service: ObjectReference | None = None


class Webhook(Named, frozen=True):
    client_config: WebhookClient = WebhookClient()


class WebhookConfiguration(Object, frozen=True):
    webhooks: tuple[Webhook, ...] = ()


class MutatingWebhookConfiguration(WebhookConfiguration, frozen=True):
    pass


class ValidatingWebhookConfiguration(WebhookConfiguration, frozen=True):
    pass


class BudgetSpec(Slim, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Slim, frozen=True):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] = {}


class PodDisruptionBudget(Object, frozen=True):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()
