import csv
import io
import json
import re

import pytest
from asgiref.sync import async_to_sync

from jobs.dashboard.views import export
from tests.support.rows import make_job


def download(reader, query=""):
    response = reader.client.get(f"/ops/jobs/export.csv?{query}")
    assert response.streaming
    return b"".join(response).decode("utf-8-sig")


def test_every_match_is_exported_with_its_tags_whatever_the_page(viewer, monkeypatch):
    monkeypatch.setattr(export, "ROWS_PER_CHUNK", 2)
    tags = [("tenant", "42"), ("tenant", "43"), ("請求", 'a;"b"\n')]
    ids = [make_job("dead_lettered", tags=tags, labels=["tenant=42"]) for _ in range(5)]
    make_job(tags={"tenant": "7"})
    rows = list(csv.DictReader(io.StringIO(download(viewer, f"tag.tenant=42&before={ids[1]}"))))
    assert [int(row["id"]) for row in rows] == ids[::-1]
    assert (rows[0]["state"], rows[0]["error_type"]) == ("dead_lettered", "TimeoutError")
    assert json.loads(rows[0]["labels"]) == ["tenant=42"]
    assert json.loads(rows[0]["tags"]) == {"tenant": ["42", "43"], "請求": ['a;"b"\n']}


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1", " =1", "＝1", "a;=1", "a\n=1"])
def test_no_cell_starts_a_formula_under_any_separator(viewer, text):
    make_job(wire_name=text, queue=text, error_type=text, labels=[text], tags={text: text})
    data = download(viewer)
    cells = [cell for row in csv.reader(io.StringIO(data)) for cell in row]
    assert cells[len(export.COLUMNS) + 1].replace("'", "") == text
    for cell in [*cells, *re.split(r"[;\t\r\n]", data)]:
        assert not cell.lstrip(' \t"').startswith(("=", "+", "-", "@", "＝"))


def test_it_streams_under_asgi(async_client, make_user):
    id = make_job()
    async_client.force_login(make_user("ann", "view_job"))

    async def chunks():
        response = await async_client.get("/ops/jobs/export.csv")
        assert response.is_async
        return [chunk async for chunk in response]

    assert async_to_sync(chunks)()[1].startswith(f"{id},report,".encode())
