"""Finds the cluster and the credentials for it, in a pod or from a kubeconfig."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from bot.cluster.errors import BadConfig, Unauthorized, Unreachable

# The handler empties itself when full, so this is more than one login ever logs.
_MOST_LOG_RECORDS = 100
# A plugin may print a whole page, and an error is one or two lines.
_LONGEST_REASON = 300


@dataclass(frozen=True)
class ConfigSource:
    """Where a cluster's address and credentials come from."""

    namespace: str
    context: str | None
    load_into: Callable[[Any], None]

    def configuration(self) -> Any:
        """Read the credentials now, which runs a kubeconfig's exec plugin again."""
        configuration = Configuration()
        with _config_errors(), login_errors():
            self.load_into(configuration)
        return configuration


def find_source(kubeconfig: str | None, context: str | None, *, like_kubectl: bool) -> ConfigSource:
    """Prefer the pod's own cluster, or with `like_kubectl` any kubeconfig that exists."""
    wanted = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    candidates = [Path(path).expanduser() for path in wanted.split(os.pathsep) if path]
    # kubectl skips missing and empty files. The Python client would fail on them.
    paths = [str(path) for path in candidates if path.is_file() and path.stat().st_size]
    if not (kubeconfig or context or (like_kubectl and paths)) and _in_a_pod():
        return _service_account()
    if kubeconfig and not paths:
        raise BadConfig(f"The kubeconfig {kubeconfig} is missing or empty.")
    if not paths:
        raise Unreachable(f"No cluster is configured: there is no kubeconfig at {wanted}.")
    with _config_errors():
        return _kubeconfig(os.pathsep.join(paths), context)


def _in_a_pod() -> bool:
    token = Path(incluster_config.SERVICE_TOKEN_FILENAME)
    return bool(os.environ.get(incluster_config.SERVICE_HOST_ENV_NAME)) and token.exists()


def _service_account() -> ConfigSource:
    namespace = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace")
    name = namespace.read_text().strip() if namespace.exists() else "default"
    return ConfigSource(name, None, incluster_config.load_incluster_config)


def _kubeconfig(paths: str, context: str | None) -> ConfigSource:
    merged = KubeConfigMerger(paths)
    # kubectl takes the first file's current context and the Python client the last one's.
    # The commands that we print must reach the cluster that we read.
    current = (file.get("current-context") for file in merged.config_files.values())
    context = context or next(filter(None, current), None)
    contexts = {entry["name"]: entry for entry in merged.config.value["contexts"]}
    if context not in contexts:
        problem = f"no context named {context}" if context else "no current context"
        raise BadConfig(f"The kubeconfig has {problem}. It has: {', '.join(contexts) or 'none'}.")

    def load_into(configuration: Any) -> None:
        files = KubeConfigMerger(paths)
        # A refreshed OIDC token must be saved, since its refresh token may work only once.
        loader = KubeConfigLoader(
            files.config, context, config_base_path=None, config_persister=files.save_changes
        )
        loader.load_and_set(configuration)
        # Without this, the library would use http://localhost.
        if not hasattr(loader, "host"):
            raise BadConfig(f"The kubeconfig names no server for the context {context}.")

    namespace = contexts[context]["context"].safe_get("namespace") or "default"
    return ConfigSource(namespace, context, load_into)


@contextmanager
def _config_errors() -> Iterator[None]:
    try:
        yield
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        place = f" ({mark.name}, line {mark.line + 1})" if mark else ""
        raise BadConfig(f"The kubeconfig is not valid YAML{place}.") from None
    except (ConfigException, OSError) as error:
        # The library names a kubeconfig entry by printing all of it, credentials included.
        reason = str(error).partition("{")[0].rstrip("/")
        raise BadConfig(f"The cluster's configuration cannot be used: {reason}") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BadConfig("The kubeconfig does not have the structure that kubectl writes.") from None


@contextmanager
def login_errors() -> Iterator[None]:
    """Raise an exec plugin's failure, which the library only logs, and then ignores."""
    failures = BufferingHandler(capacity=_MOST_LOG_RECORDS)
    failures.addFilter(lambda record: record.module == "kube_config")
    logging.root.addHandler(failures)
    try:
        yield
    finally:
        logging.root.removeHandler(failures)
    if failures.buffer:
        reason = " ".join(failures.buffer[0].getMessage().split())[:_LONGEST_REASON]
        raise Unauthorized(f"The kubeconfig's credential plugin failed: {reason}")
