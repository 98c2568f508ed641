"""Jobs, facets and timings, through the Monitor."""

from dataclasses import fields

from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import InvalidTag, monitor
from jobs.api import parsing, serializers
from jobs.api.base import BadRequest, BaseApiView
from jobs.api.schema import FILTERS, document_endpoint, number_parameter
from jobs.conf import config
from jobs.core.tags import checked_key
from jobs.filters import grouping
from jobs.filters.cursors import ListOrder
from jobs.filters.paging import list_page
from jobs.monitor.searches import searchable_by
from jobs.monitor.sensitive import get_permitted_data
from jobs.monitor.timings.percentiles import ORDERS, TimingsPage, get_timings_page
from jobs.operations.audit import record_view

DEFAULT_LIMIT = 50
LIMITS = range(1, 1001)
OFFSETS = range(1_000_000_001)
_LIMIT = number_parameter("limit", LIMITS, f"The size of a page; {DEFAULT_LIMIT} if left out.")


def _page_url(request: Request, name: str, value: int | str) -> str:
    parameters = request.query_params.copy()
    parameters[name] = str(value)
    return request.build_absolute_uri(f"?{parameters.urlencode()}")


class JobList(BaseApiView):
    """The jobs that match the filter: newest id first, or the slowest, or the longest wait."""

    @document_endpoint(
        "list_jobs",
        serializers.JobPage,
        *FILTERS,
        _LIMIT,
        OpenApiParameter("first", enum=[order.value for order in ListOrder]),
        OpenApiParameter(
            "before",
            description="The cursor: an id, or in another order as the link next gives it.",
        ),
    )
    def get(self, request: Request) -> Response:
        filters = parsing.parse_filters(request, also=["limit"])
        limit = parsing.parse_integer(request, "limit", DEFAULT_LIMIT, LIMITS)
        with monitor.snapshot(config().query_time_limit):
            jobs, before = list_page(filters, limit)
        link = _page_url(request, "before", before) if before else None
        return Response(serializers.JobPage({"results": jobs, "next": link}).data)


class JobDetail(BaseApiView):
    """One job with its attempts. A reply that holds sensitive data is noted in the audit log."""

    @document_endpoint("get_job", serializers.JobDetail)
    def get(self, request: Request, id: int) -> Response:
        parts = searchable_by(request.user)
        with monitor.snapshot(config().query_time_limit):
            job = parsing.get_job_or_404(request, id)
            history = monitor.list_attempts(id)
            sensitive = get_permitted_data(id, parts)
        if sensitive:
            record_view(id, sensitive, parts, actor=request.user)
        detail = {field.name: getattr(job, field.name) for field in fields(job)}
        detail |= {"history": history, "sensitive_data": sensitive}
        return Response(serializers.JobDetail(detail).data)


class Facets(BaseApiView):
    """Exact counts of the matching jobs per value of a key, most common first."""

    @document_endpoint(
        "get_facet",
        serializers.FacetPage,
        OpenApiParameter("key", required=True, description="A tag's key; empty for labels."),
        *FILTERS,
        _LIMIT,
        number_parameter("offset", OFFSETS, "How many values to pass over."),
    )
    def get(self, request: Request) -> Response:
        filters = parsing.parse_filters(request, also=["key", "limit", "offset"])
        key = self._key(request)
        start = parsing.parse_integer(request, "offset", 0, OFFSETS)
        end = start + parsing.parse_integer(request, "limit", DEFAULT_LIMIT, LIMITS)
        with monitor.snapshot(config().query_time_limit):
            facets = monitor.get_tag_facet(key, filters.query, limit=end + 1)
        link = _page_url(request, "offset", end) if facets[end:] else None
        return Response(serializers.FacetPage({"results": facets[start:end], "next": link}).data)

    @staticmethod
    def _key(request: Request) -> str:
        key = parsing.parse_text(request, "key")
        if key is None:
            raise BadRequest({"key": "Write key=tenant for a key's values, or key= for labels."})
        try:
            return key and checked_key(key)
        except InvalidTag as error:
            raise BadRequest({"key": str(error)}) from None


class Timings(BaseApiView):
    """Exact percentiles and worker time of the matching jobs: in all, and per value of ``by``."""

    @document_endpoint(
        "get_timings",
        serializers.TimingsPage,
        OpenApiParameter("by", description=f"{grouping.FORMS}."),
        OpenApiParameter("sort", enum=ORDERS, description="Highest first; worker_ms if left out."),
        *FILTERS,
        _LIMIT,
        number_parameter("offset", OFFSETS, "How many values to pass over."),
    )
    def get(self, request: Request) -> Response:
        query = parsing.parse_filters(request, also=["by", "sort", "limit", "offset"]).query
        by, sort = parsing.parse_text(request, "by"), parsing.parse_text(request, "sort")
        if sort not in (None, *ORDERS):
            raise BadRequest({"sort": f"It is one of {', '.join(ORDERS)}."})
        try:
            group = None if by is None else grouping.parse_grouping(by)
        except ValueError as error:
            raise BadRequest({"by": str(error)}) from None
        start = parsing.parse_integer(request, "offset", 0, OFFSETS)
        limit, page = (
            parsing.parse_integer(request, "limit", DEFAULT_LIMIT, LIMITS),
            TimingsPage([], 0),
        )
        with monitor.snapshot(config().query_time_limit):
            total = monitor.get_timings(query)
            if group:
                page = get_timings_page(
                    group, query, order=sort or ORDERS[0], limit=limit, offset=start
                )
        link = _page_url(request, "offset", start + limit) if start + limit < page.total else None
        reply = {"total": total, "results": page.rows, "next": link}
        return Response(serializers.TimingsPage(reply).data)
