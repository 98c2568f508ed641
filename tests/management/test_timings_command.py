import pytest

from tests.support.rows import make_job


def test_timings_in_all_and_per_value(run):
    assert run("backwave_jobs", "timings") == "No matching job has run.\n"
    for ms, tenant in ((1500, "a b"), (10, "7"), (20, "7")):
        make_job("succeeded", run_ms=ms, tags={"tenant": tenant}, release="v1")
    _, total, first = run("backwave_jobs", "timings", "tenant", "--limit", 1).splitlines()
    assert total.split() == ["3", "1530", "20", "1500", "1500", "1500", "0", "(all)"]
    assert "a b" in first
    assert "1 of 2 values" in run.stderr
    data = run("backwave_jobs", "timings", "--field", "release", "--max-run-ms", "1s", "--json")
    assert [(row["value"], row["worker_ms"]) for row in data["results"]] == [("v1", 30)]


@pytest.mark.parametrize("subcommand", ["timings", "facet"])
def test_a_key_that_no_job_has_is_named(run, subcommand):
    make_job("succeeded", run_ms=5, tags={"tenant": "7"})
    for key, meant in (("tennant", "tenant"), ("release", "--field release"), ("zzz", "")):
        run("backwave_jobs", subcommand, key)
        assert run.stderr.strip() == f"No job has the tag key {key}." + (
            meant and f" Did you mean {meant}?"
        )
    run("backwave_jobs", subcommand, "tenant")
    assert run.stderr == ""


def test_listing_the_slowest_first(run):
    for ms in (20, 30, 10):
        make_job("succeeded", run_ms=ms)
    first = run("backwave_jobs", "list", "--slowest", "--limit", 2, "--json")
    rest = run("backwave_jobs", "list", "--slowest", "--before", first["next"], "--json")
    assert [job["run_ms"] for job in first["results"] + rest["results"]] == [30, 20, 10]
    assert run("backwave_jobs", "list", "--slowest").splitlines()[1].split()[0] == "30"
