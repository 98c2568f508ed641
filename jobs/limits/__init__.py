"""Limits: starting a limited job only if its key has room, and holding it until then.

Only ``admission`` starts one, under its key's lock, so only that keeps a limit. Holding a job
keeps it out of the claim's way and freeing it puts it back: a mistake there costs only time.
"""
