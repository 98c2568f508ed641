"""A project on django-tenants, with the recipe from the manual."""

import re
import sys

import pytest

from tests.hosts.shell import Shell
from tests.support.postgres import Cluster
from tests.support.processes import ROOT

pytestmark = [pytest.mark.postgres, pytest.mark.slow]

SETTINGS = """
SECRET_KEY, USE_TZ = "x", True
DATABASES = {"default": {
    "ENGINE": "django_tenants.postgresql_backend", "NAME": "postgres", "USER": "postgres",
    "HOST": "127.0.0.1", "PORT": %s, "CONN_MAX_AGE": 600,
}}
DATABASE_ROUTERS = ["django_tenants.routers.TenantSyncRouter"]
TENANT_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
SHARED_APPS = ["django_tenants", "shop", "jobs", *TENANT_APPS]
INSTALLED_APPS = SHARED_APPS
TENANT_MODEL, TENANT_DOMAIN_MODEL = "shop.Client", "shop.Domain"
"""
MODELS = """
from django_tenants.models import DomainMixin, TenantMixin
class Client(TenantMixin): pass
class Domain(DomainMixin): pass
"""
CARELESS = """
@job("careless")
def careless():
    found = connection.schema_name
    connection.set_schema("acme")
    return found
"""
SCRIPT = """
import subprocess, sys, django
django.setup()
from django.contrib.auth.models import User
from django.db import connection, transaction
from django_tenants.utils import schema_context
from jobs import monitor
from shop.jobs import careless, enqueue_count
from shop.models import Client

def ours():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT oid FROM pg_class WHERE relname LIKE 'backwave%' UNION ALL "
            "SELECT oid FROM pg_trigger WHERE tgname LIKE 'backwave%' ORDER BY 1"
        )
        return cursor.fetchall()

before = ours()
with transaction.atomic():
    Client.objects.create(schema_name="acme")
assert ours() == before
with schema_context("acme"):
    User.objects.create(username="ann")
    ids = [enqueue_count(), careless.enqueue(), careless.enqueue()]
subprocess.run([sys.executable, "-m", "django", "backwave_worker", "--burst", "--concurrency=1"])
print([monitor.get_sensitive_data(id).output for id in ids], monitor.get_tag_facet("tenant"))
"""


def test_a_new_tenant_touches_nothing_of_ours_and_each_job_starts_in_public(tmp_path):
    manual = (ROOT / "docs/install.md").read_text()
    recipe = re.search(r"## With django-tenants.*?```py\n(.*?)```", manual, re.DOTALL)[1]
    with Cluster(fsync="off") as cluster, Shell(tmp_path) as shell:
        (tmp_path / "shop").mkdir()
        for name, text in {
            "site_settings": SETTINGS % cluster.port,
            "script": SCRIPT,
            "shop/__init__": "",
            "shop/models": MODELS,
            "shop/jobs": recipe + CARELESS,
        }.items():
            (tmp_path / f"{name}.py").write_text(text)
        django = f"{sys.executable} -m django"
        shown = shell.run(
            f"{django} makemigrations shop; {django} migrate_schemas --shared; python script.py",
            DJANGO_SETTINGS_MODULE="site_settings",
        )
    assert "[1, 'public', 'public'] [TagFacet(value='acme', count=1)]" in shown
