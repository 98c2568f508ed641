import pytest


@pytest.mark.database_independent
def test_own_users_sign_in_prefix_hashed_files_database_time_zone_and_rest_defaults(shell):
    output = shell.run(
        "mkdir own_migrations; touch own_migrations/__init__.py\n"
        "python -m tests.hosts.particular.visit",
        DJANGO_SETTINGS_MODULE="tests.hosts.particular.settings",
    )
    assert "Every page and route works." in output
