"""Run untrusted commands and agents in Stockade's sandboxes. For asyncio, use `stockade.aio`."""

from .backend import Backend
from .errors import (
    Conflict,
    Error,
    Failed,
    FileError,
    OutputLimit,
    Refused,
    TimedOut,
    Unavailable,
)
from .group import Group, build_image
from .local import Local
from .request import Command, Options
from .results import Chunk, Result
from .sandbox import Checkpoint, Sandbox, run, run_harness
from .service import Service
from .task import Task

__all__ = [
    "Backend",
    "Checkpoint",
    "Chunk",
    "Command",
    "Conflict",
    "Error",
    "Failed",
    "FileError",
    "Group",
    "Local",
    "Options",
    "OutputLimit",
    "Refused",
    "Result",
    "Sandbox",
    "Service",
    "Task",
    "TimedOut",
    "Unavailable",
    "build_image",
    "run",
    "run_harness",
]
