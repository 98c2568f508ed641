"""Requeue and cancel: of one job, of a list of ids, or of all that match a filter."""

from collections.abc import Callable

from rest_framework.request import Request
from rest_framework.response import Response

from jobs import operations
from jobs.api import parsing, serializers
from jobs.api.base import BadRequest, View
from jobs.api.schema import FILTERS, described

Operation = Callable[..., operations.ActionResult]

_REQUEUE = (*View.permissions, "backwave.requeue_job")
_CANCEL = (*View.permissions, "backwave.cancel_job")


def _on_one(operation: Operation, request: Request, id: int) -> Response:
    body = parsing.body_of(request, serializers.Action)
    job = parsing.job_of(request, id)
    return Response(serializers.ActionResult(operation([job.id], actor=request.user, **body)).data)


def _on_many(operation: Operation, request: Request) -> Response:
    query = parsing.filters_of(request).query
    body = parsing.body_of(request, serializers.BulkAction)
    ids = body.pop("ids", None)
    if ids is not None and (body["everything"] or not query.is_empty):
        raise BadRequest({"ids": "Give either ids, or a filter, or everything."})
    if ids is None and query.is_empty and not body["everything"]:
        raise BadRequest({"everything": "Without ids or a filter, this must be true."})
    result = operation(query if ids is None else ids, actor=request.user, **body)
    return Response(serializers.ActionResult(result).data)


class RequeueJob(View):
    """Give a dead-lettered, cancelled or succeeded job a fresh budget."""

    permissions = _REQUEUE

    @described("requeue_job", serializers.ActionResult, body=serializers.Action)
    def post(self, request: Request, id: int) -> Response:
        return _on_one(operations.requeue, request, id)


class CancelJob(View):
    """Cancel a scheduled job, dismiss a dead letter, or ask a running job to stop."""

    permissions = _CANCEL

    @described("cancel_job", serializers.ActionResult, body=serializers.Action)
    def post(self, request: Request, id: int) -> Response:
        return _on_one(operations.cancel, request, id)


class RequeueJobs(View):
    """Requeue the jobs with these ids, or the dead-lettered and cancelled jobs that match."""

    permissions = _REQUEUE

    @described("requeue_jobs", serializers.ActionResult, *FILTERS, body=serializers.BulkAction)
    def post(self, request: Request) -> Response:
        return _on_many(operations.requeue, request)


class CancelJobs(View):
    """Cancel the jobs with these ids, or the unfinished jobs and dead letters that match."""

    permissions = _CANCEL

    @described("cancel_jobs", serializers.ActionResult, *FILTERS, body=serializers.BulkAction)
    def post(self, request: Request) -> Response:
        return _on_many(operations.cancel, request)
