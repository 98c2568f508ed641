"""Measure today's code and the last release's in turn."""

from tests.support.released import VERSION


def compare(bench, work, today, release, unit, *, rounds, warm_up=0, **target):
    """``today`` and ``release`` each return a figure. The target is on today's ÷ the release's."""
    figures = bench.interleave({"today": today, VERSION: release}, rounds=rounds, warm_up=warm_up)
    bench.report(work, figures, unit, ratio=figures["today"] / figures[VERSION], **target)
