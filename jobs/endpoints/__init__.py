"""Every read and action that scripts and assistants have, each defined once as a typed function.

The API's routes and schema and the MCP server's tools are made from these.
"""

from importlib import import_module

from jobs.endpoints.calling import ENDPOINTS

__all__ = ["ENDPOINTS"]

for _name in ("job_reads", "job_actions", "triage", "running", "watching"):
    import_module(f"{__name__}.{_name}")
