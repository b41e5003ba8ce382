"""What programs set up before they make a session. None of the options changes a result."""

import enum
from types import SimpleNamespace

from texelflow._runtime.context import active_backend, get_backend


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions(SimpleNamespace):
    """Takes any attribute, and has no effect."""

    enable_cpu_mem_arena = enable_mem_pattern = True
    enable_profiling = False
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads = intra_op_num_threads = 0
    log_severity_level = -1

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Has no effect."""

    def add_free_dimension_override_by_name(self, name: str, length: int) -> None:
        """Has no effect: each size gets a plan of its own anyway."""


class RunOptions(SimpleNamespace):
    """Takes any attribute, and has no effect."""

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Has no effect."""


def set_default_logger_severity(level: int) -> None:
    """Has no effect, since nothing is logged."""


def get_available_providers() -> list[str]:
    """The backend in use, and then `cpu`."""
    return list(dict.fromkeys([get_backend(), "cpu"]))


def get_device() -> str:
    """Whether the backend in use runs on a "GPU" or on the "CPU"."""
    return "GPU" if active_backend().accelerated else "CPU"
