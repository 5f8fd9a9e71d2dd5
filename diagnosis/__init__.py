"""Why a pod is Pending. Pure: a snapshot, a target and the time go in, and a report comes out.

The bot imports only these names, and `diagnosis.wording`. The package is internal to whypending:
other programs should use `whypending explain -o json`.
"""

from diagnosis.causes.addons.needs import further_events
from diagnosis.causes.hidden import without_services
from diagnosis.causes.outlook import Outlook
from diagnosis.causes.partial_dump import WHOLE_DUMP, partial_dump
from diagnosis.causes.patience import awaits_next_run, waits_by_design
from diagnosis.causes.placing.holders import neighbours_namespaces
from diagnosis.causes.quotes import Quote
from diagnosis.causes.situation import Options
from diagnosis.causes.unchecked import not_decoded
from diagnosis.engine import diagnose
from diagnosis.forecast.check import Scenario, check
from diagnosis.forecast.disruptions import nodes_meant
from diagnosis.forecast.levels import newly_enforcing
from diagnosis.forecast.manifest import Manifest, Phase
from diagnosis.forecast.needs import Absence, Lack, Need, config_needs
from diagnosis.forecast.next_pods import makers_of_pods
from diagnosis.forecast.outline import ForecastOutline, Mark, ShownWorkload, outline_of_forecast
from diagnosis.forecast.result import Forecast, NotChecked, Place, Verdict, WorkloadForecast
from diagnosis.forecast.workloads import lookalike_revisions
from diagnosis.model.cleaning import WITHHELD, cleaned
from diagnosis.model.codes import Code
from diagnosis.model.event import EventQuery
from diagnosis.model.gitops import Application
from diagnosis.model.kinds import KINDS, USUAL_KINDS, Kind, from_builtins, to_builtins, to_manifest
from diagnosis.model.meta import Object, Ref
from diagnosis.model.pod import Pod, Template
from diagnosis.model.quantity import Quantity
from diagnosis.model.snapshot import NOT_IN_FILES, Skipped, Snapshot
from diagnosis.model.workload import ReplicaSet, Workload
from diagnosis.remedies.remedy import IDENTITY_MARK, Remedy, Steps
from diagnosis.remedies.rollback import RollbackVerdict
from diagnosis.report.changed_by import ChangedBy, SyncedCommit
from diagnosis.report.fixes import ProofMark, ShownFix, shown_fix
from diagnosis.report.focus import Focus
from diagnosis.report.health import Health
from diagnosis.report.node_table import NodeGroup, Room
from diagnosis.report.outline import Outline, Severity, outline_of, severity_of
from diagnosis.report.report import Blame, CulpritGroup, Report, group_by_culprit, worst_first
from diagnosis.report.summary import ReportedCause
from diagnosis.simulation.budget import interruptible
from diagnosis.simulation.edited import patch
from diagnosis.simulation.edits import DeletePods, RemedyKind, Scale, SpecEdit
from diagnosis.simulation.policy import Footprint, Policy
from diagnosis.templates.changes import Change as TemplateChange
from diagnosis.templates.changes import changes, fingerprint, starts_a_rollout
from diagnosis.templates.diff import END, FieldEdit, differences, dotted
from diagnosis.templates.fields import RESTARTED_AT, Field
from diagnosis.templates.normal import Path, same
from diagnosis.templates.suspects import DIGEST_LENGTH, Suspects
from diagnosis.workloads.adapters import WORKLOAD_KINDS, adapter_for, adapter_for_owner
from diagnosis.workloads.adapters.base import WorkloadAdapter
from diagnosis.workloads.deploys import helm_release_of
from diagnosis.workloads.managers import Manager, manager_of
from diagnosis.workloads.owners import annotations_for, lineage, pods_of, subject_of
from diagnosis.workloads.stuck import members_to_examine, stuck_subjects, subjects_down
from diagnosis.workloads.targets import (
    SUGGESTIONS,
    TARGET_KINDS,
    AmbiguousTarget,
    BadTarget,
    Target,
    TargetError,
    UnknownTarget,
    Visible,
    kind_named,
    names_a_kind,
    parse_namespace,
    parse_target,
    resolve,
    spelled,
)
from diagnosis.workloads.writers import Writers

__all__ = [
    "DIGEST_LENGTH",
    "END",
    "IDENTITY_MARK",
    "KINDS",
    "NOT_IN_FILES",
    "RESTARTED_AT",
    "SUGGESTIONS",
    "TARGET_KINDS",
    "USUAL_KINDS",
    "WHOLE_DUMP",
    "WITHHELD",
    "WORKLOAD_KINDS",
    "Absence",
    "AmbiguousTarget",
    "Application",
    "BadTarget",
    "Blame",
    "ChangedBy",
    "Code",
    "CulpritGroup",
    "DeletePods",
    "EventQuery",
    "Field",
    "FieldEdit",
    "Focus",
    "Footprint",
    "Forecast",
    "ForecastOutline",
    "Health",
    "Kind",
    "Lack",
    "Manager",
    "Manifest",
    "Mark",
    "Need",
    "NodeGroup",
    "NotChecked",
    "Object",
    "Options",
    "Outline",
    "Outlook",
    "Path",
    "Phase",
    "Place",
    "Pod",
    "Policy",
    "ProofMark",
    "Quantity",
    "Quote",
    "Ref",
    "Remedy",
    "RemedyKind",
    "ReplicaSet",
    "Report",
    "ReportedCause",
    "RollbackVerdict",
    "Room",
    "Scale",
    "Scenario",
    "Severity",
    "ShownFix",
    "ShownWorkload",
    "Skipped",
    "Snapshot",
    "SpecEdit",
    "Steps",
    "Suspects",
    "SyncedCommit",
    "Target",
    "TargetError",
    "Template",
    "TemplateChange",
    "UnknownTarget",
    "Verdict",
    "Visible",
    "Workload",
    "WorkloadAdapter",
    "WorkloadForecast",
    "Writers",
    "adapter_for",
    "adapter_for_owner",
    "annotations_for",
    "awaits_next_run",
    "changes",
    "check",
    "cleaned",
    "config_needs",
    "diagnose",
    "differences",
    "dotted",
    "fingerprint",
    "from_builtins",
    "further_events",
    "group_by_culprit",
    "helm_release_of",
    "interruptible",
    "kind_named",
    "lineage",
    "lookalike_revisions",
    "makers_of_pods",
    "manager_of",
    "members_to_examine",
    "names_a_kind",
    "neighbours_namespaces",
    "newly_enforcing",
    "nodes_meant",
    "not_decoded",
    "outline_of",
    "outline_of_forecast",
    "parse_namespace",
    "parse_target",
    "partial_dump",
    "patch",
    "pods_of",
    "resolve",
    "same",
    "severity_of",
    "shown_fix",
    "spelled",
    "starts_a_rollout",
    "stuck_subjects",
    "subject_of",
    "subjects_down",
    "to_builtins",
    "to_manifest",
    "waits_by_design",
    "without_services",
    "worst_first",
]
