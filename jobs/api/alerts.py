"""Listing, saving and deleting views and alerts."""

from typing import Any

from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers as s
from rest_framework.request import Request
from rest_framework.response import Response

from jobs import monitor, operations
from jobs.alerts.actions import save_rule
from jobs.alerts.rule import InvalidRule, alert_data, checked_rule, parse_rule
from jobs.api import parsing
from jobs.api.base import BadRequest, BaseApiView
from jobs.api.schema import document_endpoint
from jobs.api.serializers import Action, one_of, utc_time
from jobs.conf import MAX_NAME_LENGTH
from jobs.core.states import AlertMeasure
from jobs.filters.saved import PAGE_OPTIONS

_NAME = OpenApiParameter("name", required=True)


class SaveView(Action):
    name = s.CharField(max_length=MAX_NAME_LENGTH)
    filter = s.CharField(default="", allow_blank=True, help_text="A query string.")
    page = s.ChoiceField(list(PAGE_OPTIONS), default="jobs")


class View(s.Serializer[Any]):
    name = s.CharField()
    filter = s.CharField(allow_blank=True)
    page = s.CharField()
    saved_at = utc_time()


class SaveAlert(Action):
    name = s.CharField(max_length=MAX_NAME_LENGTH)
    filter = s.CharField(default="", allow_blank=True, help_text="A query string.")
    measure = one_of(AlertMeasure)
    above = s.CharField(default="", help_text="A count, a rate (0.05 or 5%) or a time (30s).")
    window = s.CharField(default="", help_text="Such as 1h. It is 10m if left out.")
    per = s.CharField(default=None, allow_null=True, help_text="A tag key.")
    min_jobs = s.IntegerField(required=False)
    channel = s.CharField(default=None, allow_null=True)


class Alert(s.Serializer[Any]):
    name = s.CharField()
    filter = s.CharField(allow_blank=True)
    measure = one_of(AlertMeasure)
    above = s.CharField(help_text="In the form that saving takes, like the window.")
    window = s.CharField()
    per = s.CharField(allow_null=True)
    min_jobs = s.IntegerField()
    channel = s.CharField(allow_null=True)
    silenced_until = utc_time(allow_null=True)
    saved_at = utc_time()
    checked_at = utc_time(allow_null=True)
    problem = s.CharField(allow_blank=True, help_text="Why it cannot fire, if it cannot.")
    firing = s.ListField(
        child=s.CharField(allow_null=True), help_text="The values that fire; null without per."
    )


class ViewList(s.Serializer[Any]):
    results = View(many=True)


class AlertList(s.Serializer[Any]):
    results = Alert(many=True)


class Changed(s.Serializer[Any]):
    changed = s.BooleanField()


class _NamedView(BaseApiView):
    def check_permissions(self, request: Request) -> None:
        if request.method not in ("GET", "HEAD"):
            self.permissions = (*self.permissions, "backwave.manage_alerts")
        super().check_permissions(request)
        taken = ["name"] if request.method == "DELETE" else []
        if unknown := [name for name in request.query_params if name not in taken]:
            raise BadRequest({name[:120]: "There is no such parameter." for name in unknown})

    @staticmethod
    def name_to_delete(request: Request) -> str:
        if not (name := parsing.parse_text(request, "name")):
            raise BadRequest({"name": "Say which to delete."})
        return name


class Views(_NamedView):
    """Saved views. Saving replaces any of the same name."""

    @document_endpoint("list_views", ViewList)
    def get(self, request: Request) -> Response:
        return Response(ViewList({"results": monitor.list_views()}).data)

    @document_endpoint("save_view", Changed, body=SaveView)
    def post(self, request: Request) -> Response:
        body = parsing.parse_body(request, SaveView)
        return Response({"changed": operations.save_view(**body, actor=request.user)})

    @document_endpoint("delete_view", Changed, _NAME)
    def delete(self, request: Request) -> Response:
        changed = operations.delete_view(self.name_to_delete(request), actor=request.user)
        return Response({"changed": changed})


class Alerts(_NamedView):
    """Alerts, with the values that fire. Saving replaces any of the same name."""

    @document_endpoint("list_alerts", AlertList)
    def get(self, request: Request) -> Response:
        return Response(AlertList({"results": list(map(alert_data, monitor.list_alerts()))}).data)

    @document_endpoint("save_alert", Changed, body=SaveAlert)
    def post(self, request: Request) -> Response:
        body = parsing.parse_body(request, SaveAlert)
        try:
            texts = {name: str(value) for name, value in body.items() if value is not None}
            rule = checked_rule(**parse_rule(texts))
        except InvalidRule as error:
            raise BadRequest({error.name: error.message}) from None
        name, channel, reason = body["name"], body["channel"], body["reason"]
        return Response(
            {"changed": save_rule(name, rule, channel, actor=request.user, reason=reason)}
        )

    @document_endpoint("delete_alert", Changed, _NAME)
    def delete(self, request: Request) -> Response:
        changed = operations.delete_alert(self.name_to_delete(request), actor=request.user)
        return Response({"changed": changed})
