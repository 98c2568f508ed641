"""Every change to a job."""
