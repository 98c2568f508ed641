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


def test_listing_the_slowest_first(run):
    for ms in (20, 30, 10):
        make_job("succeeded", run_ms=ms)
    first = run("backwave_jobs", "list", "--slowest", "--limit", 2, "--json")
    rest = run("backwave_jobs", "list", "--slowest", "--before", first["next"], "--json")
    assert [job["run_ms"] for job in first["results"] + rest["results"]] == [30, 20, 10]
    assert run("backwave_jobs", "list", "--slowest").splitlines()[1].split()[0] == "30"
