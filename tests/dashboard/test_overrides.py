"""A host's own templates for job rows and pills."""

import pytest

from tests.support.rows import make_job

MARKUP = '"><img src=x>'


@pytest.fixture
def override(settings, tmp_path):
    def write(name, text):
        path = tmp_path / "backwave" / "parts" / name
        path.parent.mkdir(parents=True)
        path.write_text(text)
        [engine] = settings.TEMPLATES
        settings.TEMPLATES = [engine | {"DIRS": [tmp_path, *engine["DIRS"]]}]

    return write


def test_a_hosts_rows_replace_ours_and_keep_text_escaped(viewer, override):
    override(
        "job_rows.html",
        '{% for row in rows %}<li class="own"><a href="{{ row.url }}">{{ row.job.wire_name }}</a>'
        "<b>{{ row.error_class }}</b><b>{{ row.queue }}</b>{{ row.pills }}</li>{% endfor %}",
    )
    id = make_job(
        "dead_lettered", wire_name=MARKUP, queue=MARKUP, error_type=MARKUP, labels=[MARKUP]
    )
    page = viewer.get("/ops/jobs/")
    assert page.texts(".own > *") == [MARKUP] * 4
    assert page.find(".own a")["href"] == f"/ops/jobs/{id}/"
    assert not page.soup.select(".row, img[src=x]")


def test_a_hosts_pill_shows_on_every_page_and_keeps_text_escaped(viewer, override):
    override(
        "pill.html",
        '<a class="own" href="{{ url }}" title="{{ title }}">'
        "{{ key }}: {{ value }}{% if active %}!{% endif %}</a>",
    )
    id = make_job("dead_lettered", tags={MARKUP: MARKUP})
    for path in ("", "jobs/", f"jobs/{id}/", "dead-letters/"):
        page = viewer.get(f"/ops/{path}")
        assert page.find(".own", f"{MARKUP}: {MARKUP}")["title"] == f"{MARKUP} = {MARKUP}"
        assert not page.soup.select("img[src=x]")
    assert viewer.get("/ops/jobs/").follow(".own").texts(".own") == [f"{MARKUP}: {MARKUP}!"]
