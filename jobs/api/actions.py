"""Requeue, cancel and erase: of one job, of a list of ids, or of all that match a filter."""

from collections.abc import Callable

from rest_framework.request import Request
from rest_framework.response import Response

from jobs import operations
from jobs.api import parsing, serializers
from jobs.api.base import BadRequest, BaseApiView
from jobs.api.schema import FILTERS, document_endpoint

Operation = Callable[..., operations.ActionResult]

_REQUEUE = (*BaseApiView.permissions, "backwave.requeue_job")
_CANCEL = (*BaseApiView.permissions, "backwave.cancel_job")
_ERASE = (*BaseApiView.permissions, "backwave.erase_job")


def _apply_to_job(operation: Operation, request: Request, id: int) -> Response:
    body = parsing.parse_body(request, serializers.Action)
    job = parsing.get_job_or_404(request, id)
    return Response(serializers.ActionResult(operation([job.id], actor=request.user, **body)).data)


def _apply_to_jobs(operation: Operation, request: Request) -> Response:
    query = parsing.parse_filters(request).query
    body = parsing.parse_body(request, serializers.BulkAction)
    ids = body.pop("ids", None)
    if ids is not None and (body["everything"] or not query.is_empty):
        raise BadRequest({"ids": "Give either ids, or a filter, or everything."})
    if ids is None and query.is_empty and not body["everything"]:
        raise BadRequest({"everything": "Without ids or a filter, this must be true."})
    result = operation(query if ids is None else ids, actor=request.user, **body)
    return Response(serializers.ActionResult(result).data)


class RequeueJob(BaseApiView):
    """Give a dead-lettered, cancelled or succeeded job a fresh budget."""

    permissions = _REQUEUE

    @document_endpoint("requeue_job", serializers.ActionResult, body=serializers.Action)
    def post(self, request: Request, id: int) -> Response:
        return _apply_to_job(operations.requeue, request, id)


class CancelJob(BaseApiView):
    """Cancel a scheduled job, dismiss a dead letter, or ask a running job to stop."""

    permissions = _CANCEL

    @document_endpoint("cancel_job", serializers.ActionResult, body=serializers.Action)
    def post(self, request: Request, id: int) -> Response:
        return _apply_to_job(operations.cancel, request, id)


class RequeueJobs(BaseApiView):
    """Requeue the jobs with these ids, or the dead-lettered and cancelled jobs that match."""

    permissions = _REQUEUE

    @document_endpoint(
        "requeue_jobs", serializers.ActionResult, *FILTERS, body=serializers.BulkAction
    )
    def post(self, request: Request) -> Response:
        return _apply_to_jobs(operations.requeue, request)


class CancelJobs(BaseApiView):
    """Cancel the jobs with these ids, or the unfinished jobs and dead letters that match."""

    permissions = _CANCEL

    @document_endpoint(
        "cancel_jobs", serializers.ActionResult, *FILTERS, body=serializers.BulkAction
    )
    def post(self, request: Request) -> Response:
        return _apply_to_jobs(operations.cancel, request)


class EraseJob(BaseApiView):
    """Delete a job in any state, with all that is stored of it. It cannot be undone."""

    permissions = _ERASE

    @document_endpoint("erase_job", serializers.ActionResult, body=serializers.Action)
    def post(self, request: Request, id: int) -> Response:
        return _apply_to_job(operations.erase, request, id)


class EraseJobs(BaseApiView):
    """Erase the jobs with these ids, or all that match. It cannot be undone."""

    permissions = _ERASE

    @document_endpoint(
        "erase_jobs", serializers.ActionResult, *FILTERS, body=serializers.BulkAction
    )
    def post(self, request: Request) -> Response:
        return _apply_to_jobs(operations.erase, request)
