"""The routes below ``api/``."""

from django.urls import path, re_path

from jobs.api import actions, alerts, views
from jobs.api.base import NoSuchRoute
from jobs.api.schema import Schema

_documented = [
    path("jobs/", views.JobList.as_view(), name="api-jobs"),
    path("jobs/<int:id>/", views.JobDetail.as_view(), name="api-job"),
    path("jobs/<int:id>/requeue/", actions.RequeueJob.as_view(), name="api-job-requeue"),
    path("jobs/<int:id>/cancel/", actions.CancelJob.as_view(), name="api-job-cancel"),
    path("jobs/requeue/", actions.RequeueJobs.as_view(), name="api-jobs-requeue"),
    path("jobs/cancel/", actions.CancelJobs.as_view(), name="api-jobs-cancel"),
    path("jobs/<int:id>/erase/", actions.EraseJob.as_view(), name="api-job-erase"),
    path("jobs/erase/", actions.EraseJobs.as_view(), name="api-jobs-erase"),
    path("facets/", views.Facets.as_view(), name="api-facets"),
    path("timings/", views.Timings.as_view(), name="api-timings"),
    path("views/", alerts.Views.as_view(), name="api-views"),
    path("alerts/", alerts.Alerts.as_view(), name="api-alerts"),
]

_routes = [*_documented, path("schema/", Schema.as_view(routes=_documented), name="api-schema")]

urlpatterns = [
    *_routes,
    # APPEND_SLASH would answer a POST with a redirect, which a script takes for success.
    *(path(str(route.pattern).removesuffix("/"), route.callback) for route in _routes),
    re_path("", NoSuchRoute.as_view()),
]
