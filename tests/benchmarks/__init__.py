"""``python -m tests.benchmarks`` runs the sections that ``__main__.SECTIONS`` lists.

A section is a module ``bench_<section>.py`` with a ``run(bench)``, which takes a ``harness.Bench``.
It compares something that users wait for with a peer, plain SQL or the ideal, within one run, and
reaches the product through its public names, commands and URLs.
"""
