"""``python -m tests.benchmarks`` runs each module named ``bench_<section>.py`` here.

A section has a ``run(bench)``, which takes a ``harness.Bench``. It may limit itself with
``DATABASES = ["postgres"]``. Sections whose names start with the same word form a group.
"""
