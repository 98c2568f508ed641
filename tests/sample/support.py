from django.db import connection, transaction

from backwave_dash.sample.seeding import seed_jobs

TABLES = ("backwave_tag", "backwave_attempt", "backwave_job")


def reseed(jobs, seed, **options):
    """Replace whatever an earlier seed loaded."""
    with transaction.atomic(), connection.cursor() as cursor:
        for table in TABLES:
            cursor.execute(f"DELETE FROM {table}")
    return seed_jobs(jobs, seed, **options)
