"""The routes below a host's mount."""

from django.urls import include, path

from jobs.dashboard.views import (
    actions,
    audit,
    breakdown,
    bulk_action,
    comparison,
    edit_job,
    export,
    failure,
    filter_form,
    histogram,
    job_detail,
    job_list,
    overview,
    queues,
    sidebar,
    timings,
    triage,
)

app_name = "backwave"

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("jobs/", job_list.job_list, name="jobs"),
    path("jobs/facets/", sidebar.facets, name="facets"),
    path("jobs/breakdown/", breakdown.breakdown, name="breakdown"),
    path("jobs/suggestions/", sidebar.suggestions, name="suggestions"),
    path("jobs/histogram/", histogram.histogram, name="histogram"),
    path("jobs/filter/", filter_form.apply_filter, name="filter"),
    path("jobs/find/", filter_form.find_job, name="find"),
    path("jobs/export.csv", export.export, name="export"),
    path("jobs/matching/<slug:name>/", actions.prepare_matching, name="prepare-all"),
    path("jobs/ticked/<slug:name>/", actions.prepare_selected, name="prepare-ticked"),
    path("jobs/ticks/keep/", actions.keep_ticks, name="keep-ticks"),
    path("jobs/ticks/clear/", actions.clear_ticks, name="clear-ticks"),
    path("jobs/<int:id>/", job_detail.job_detail, name="job"),
    path("jobs/<int:id>/edit/", edit_job.edit_job, name="edit-job"),
    path("jobs/<int:id>/<slug:name>/", actions.act_on_job, name="job-action"),
    path("actions/<int:id>/", bulk_action.bulk_action, name="bulk"),
    path("actions/<int:id>/jobs/", bulk_action.selected_jobs, name="selected-jobs"),
    path("actions/<int:id>/confirm/", bulk_action.confirm, name="confirm"),
    path("actions/<int:id>/advance/", bulk_action.advance, name="advance"),
    path("dead-letters/", triage.dead_letters, name="dead-letters"),
    path("dead-letters/tally/", triage.dead_letter_count, name="tally"),
    path("failures/<slug:fingerprint>/", failure.failure_page, name="failure"),
    path("failures/<slug:fingerprint>/<slug:name>/", failure.change_status, name="failure-action"),
    path("timings/", timings.timings, name="timings"),
    path("timings/compare/", comparison.comparison, name="comparison"),
    path("queues/", queues.queues, name="queues"),
    path("queues/pause/", queues.set_paused, {"paused": True}, name="pause"),
    path("queues/resume/", queues.set_paused, {"paused": False}, name="resume"),
    path("audit/", audit.audit_log, name="audit"),
    path("", include("jobs.api.urls")),
]
