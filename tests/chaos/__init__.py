"""The chaos run: real workers with 1 s leases, on a throwaway PostgreSQL, through seeded faults.

Jobs have priorities and fair keys. Some query, await, fail, snooze, share a limit or repeat a
unique key, and a schedule fires each second.
Faults overlap, and each strikes where several jobs run. The handlers keep their own record in a
file. Against it and the faults' times, the checker demands:

- No job is lost, stuck or left held. Each has one final outcome, with that attempt's output. Every
  other run of a handler is on record, and no runtime tag comes from a stale owner.
- A budget falls only by the job's own failures and timeouts, or by a loss that no other job shared.
- A table lock or a faulty neighbour repeats nothing.
- No limit is exceeded by live owners, not even by handlers that overrun their timeouts. No tick or
  unique key runs as two jobs, and a key in an open transaction stops no other schedule.
- No ``on_success`` begins before its members have succeeded, no callback or follow-up runs as two
  jobs, and no batch stays running, through requeues, edits, cancels, erasure, expiry and pruning.
- The last arguments of a debounce key run last, and nothing starts past a deadline or in a pause.
- No subprocess, executor or launcher is left.

The seed fixes the jobs and the order of the faults but not the timing, so counts vary. The run
does not cut the power, so its server skips fsync.

This module imports before Django is set up.
"""

KINDS = (
    "freeze",
    "stall",
    "kill-dispatcher",
    "kill-executor",
    "gil-hog",
    "hung-handler",
    "memory-hog",
    "overrun",
    "open-key",
    "table-lock",
    "disconnect",
    "restart",
)
