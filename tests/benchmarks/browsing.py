"""A superuser, or a user with the named permissions, in a process that also serves the pages.

For each path on its input it prints the milliseconds that the whole request took, through every
middleware. It needs only Django, so the peers' environment runs it too.
"""

import subprocess
import sys
import time
from contextlib import contextmanager

import django

# Pages ask for these through htmx.
FRAGMENTS = ("/counts/", "/facets/", "/suggestions/", "/histogram/", "/tally/")


class Browser:
    def __init__(self, process):
        self.process = process

    def get(self, path):
        print(path, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


@contextmanager
def browser(command, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        yield Browser(process)


def serve(permissions=()):
    from django.contrib.auth.models import Permission, User
    from django.test import Client
    from django.urls import get_resolver

    client = Client(SERVER_NAME="localhost")
    user, _ = User.objects.get_or_create(
        username="-".join(["b", *permissions]), is_staff=True, is_superuser=not permissions
    )
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
    client.force_login(user)
    # Imports the views, which a running server has behind it.
    get_resolver().check()
    for line in sys.stdin:
        path = line.strip()
        is_fragment = any(part in path for part in FRAGMENTS)
        start = time.perf_counter()
        response = client.get(path, headers={"HX-Request": "true"} if is_fragment else {})
        elapsed = time.perf_counter() - start
        assert response.status_code == 200, (path, response.status_code)
        assert b"took too long" not in response.content, path
        print(elapsed * 1000, flush=True)


if __name__ == "__main__":
    django.setup()
    serve(sys.argv[1:])
