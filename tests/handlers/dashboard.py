from jobs import job


@job("dashboard-leaky", max_attempts=1)
def leaky(token, fail=False):
    if fail:
        raise ValueError(token)
    return token
