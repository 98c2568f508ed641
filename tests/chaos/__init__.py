"""The chaos run. This module imports before Django is set up."""

KINDS = (
    "freeze",
    "stall",
    "kill-dispatcher",
    "kill-executor",
    "gil-hog",
    "hung-handler",
    "memory-hog",
    "table-lock",
    "disconnect",
    "restart",
)
