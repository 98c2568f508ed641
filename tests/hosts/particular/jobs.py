from jobs import JobContext, job


@job("fail", max_attempts=1, takes_context=True)
def fail(context: JobContext) -> None:
    context.add_label("tried")
    raise ValueError("It broke.")
