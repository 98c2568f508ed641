"""``backwave_mcp``, through the MCP SDK's own client."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import CommandError
from mcp import Client, StdioServerParameters

from backwave_dash.sample.seeding import seed_jobs
from jobs import monitor
from jobs.management.mcp_server import MAX_ANSWER, Tools
from tests.support.processes import ROOT, environment
from tests.support.rows import make_job


@pytest.mark.slow
def test_two_calls_lead_from_what_is_failing_to_the_incidents_suspect(transactional_db, make_user):
    make_user("ann", "view_job")
    incident = seed_jobs(20_000)
    server = StdioServerParameters(
        command=sys.executable,
        args=["manage.py", "backwave_mcp", "--user", "ann"],
        cwd=ROOT,
        env=environment({"BASE_URL": "https://example.com/ops/"}),
    )

    async def ask():
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            reply = await client.call_tool("list_failures", {"filter": "finished_since=-24h"})
            worst = reply.structured_content["results"][0]
            reply = await client.call_tool(
                "get_suspects", {"filter": f"fingerprint={worst['fingerprint']}"}
            )
            return tools, worst, reply.structured_content

    with ThreadPoolExecutor(1) as thread:  # Playwright may have a loop on this one.
        tools, worst, answer = thread.submit(asyncio.run, ask()).result()
    assert all(tool.annotations.read_only_hint for tool in tools)
    assert (worst["wire_name"], worst["error_type"]) == (incident.wire_name, incident.error_type)
    assert answer["results"][0]["tag"] == {"key": incident.tag.key, "value": incident.tag.value}
    assert (
        answer["url"] == f"https://example.com/ops/dead-letters/?fingerprint={worst['fingerprint']}"
    )


@pytest.mark.parametrize("errors", [False, True])
def test_error_text_needs_the_flag_and_a_payload_is_never_given(make_user, errors):
    user = make_user("ann", "view_job", "view_sensitive_data")
    id = make_job("dead_lettered", kwargs={"card": "4242"}, output="4242", error="declined")
    tools = Tools(user.pk, errors=errors)
    given = {"get_job": {"id": id}, "get_facet": {"field": "state"}}
    replies = {name: tools.call(name, given.get(name, {})) for name in tools.endpoints}
    assert not any(reply.is_error for reply in replies.values())
    texts = {name: reply.content[0].text for name, reply in replies.items()}
    assert not any("4242" in text for text in texts.values())
    shown = {name for name, text in texts.items() if "declined" in text}
    assert shown == ({"get_job", "list_messages"} if errors else set())
    assert {(e.actor, e.action) for e in monitor.list_audit()} <= {("mcp:ann", "view_errors")}
    assert len(monitor.list_audit()) == 2 * errors
    user.is_active = False
    user.save()
    assert tools.call("list_jobs", {}).is_error


def test_answers_are_bounded_and_bad_input_is_explained(make_user):
    tools = Tools(make_user("ann", "view_job").pk, errors=False)
    for _ in range(12):
        make_job(labels=[f"{n}{'x' * 150}" for n in range(49)])
    assert tools.call("list_jobs", {"limit": 2}).structured_content["has_more"]
    reply = tools.call("list_jobs", {"limit": 50})
    assert reply.structured_content["is_cut"]
    assert len(reply.content[0].text) <= MAX_ANSWER + 20
    for name, arguments, advice in [
        ("list_jobs", {"filter": "tenant=42"}, "tag.tenant=42"),
        ("list_jobs", {"state": "running"}, "takes limit, filter"),
        ("get_job", {"id": "x"}, "whole number"),
        ("requeue_jobs", {}, "no such tool"),
    ]:
        reply = tools.call(name, arguments)
        assert (reply.is_error, advice in reply.content[0].text) == (True, True)


def test_the_user_must_exist_and_be_allowed(run, make_user):
    make_user("ann", "view_job")
    for arguments, message in [(["bob"], "no user bob"), (["ann", "--errors"], "view_errors")]:
        with pytest.raises(CommandError, match=message):
            run("backwave_mcp", "--user", *arguments)
