"""The worker: a dispatcher process that owns the leases, and executors that run the handlers."""
