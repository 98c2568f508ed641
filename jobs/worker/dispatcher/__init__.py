"""The process that claims jobs, holds their leases and writes their results."""
