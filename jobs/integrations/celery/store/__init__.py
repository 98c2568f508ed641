"""Writing the jobs that Celery runs, from the reports of its processes."""
