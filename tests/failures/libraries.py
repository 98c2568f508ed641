"""Functions that make a real library raise, for some data and one of two causes."""

import errno
import ipaddress
import json
import os
import smtplib
import sqlite3
import ssl
import subprocess
import time
import urllib.error
import uuid
from contextlib import closing

import celery.exceptions
import click
import dateutil.parser
import httpx
import jsonschema
import msgspec
import oauthlib.oauth2
import psutil
import pydantic
import requests
import sentry_sdk.utils
import tenacity
import urllib3
import werkzeug.exceptions
import yaml
from billiard.exceptions import WorkerLostError
from billiard.pool import human_status
from django.urls import reverse
from rest_framework import serializers

HTTP = ((502, "Bad Gateway"), (503, "Service Unavailable"))


def url(data):
    return f"https://api.example.com/v1/orders/{data.id}?at={data.time}&key={data.uuid}"


def with_requests(data, cause):
    response = requests.Response()
    response.url, (response.status_code, response.reason) = url(data), HTTP[cause]
    response.raise_for_status()


def with_httpx(data, cause):
    httpx.Response(HTTP[cause][0], request=httpx.Request("GET", url(data))).raise_for_status()


def with_urllib(data, cause):
    with urllib.error.HTTPError(url(data), *HTTP[cause], {}, None) as error:
        raise error


def with_urllib3(data, cause):
    with urllib3.HTTPSConnectionPool(data.ip) as pool:
        response = urllib3.HTTPResponse(status=HTTP[cause][0])
        urllib3.Retry(0).increment("GET", f"/orders/{data.id}", response, _pool=pool)


def with_werkzeug(data, cause):
    werkzeug.exceptions.abort(HTTP[cause][0], f"{url(data)} is down")


def with_oauthlib(data, cause):
    error = ("invalid_grant", "invalid_client")[cause]
    reply = {"error": error, "error_description": f"Token {data.uuid} expired at {data.time}"}
    oauthlib.oauth2.WebApplicationClient("shop").parse_request_body_response(json.dumps(reply))


def with_smtplib(data, cause):
    reply = ((550, b"5.1.1 User unknown"), (552, b"5.2.2 Mailbox full"))[cause]
    raise smtplib.SMTPRecipientsRefused({data.email: reply})


def with_os(data, cause):
    number = (errno.ENOENT, errno.EACCES)[cause]
    raise OSError(number, os.strerror(number), f"/srv/uploads/{data.id}/{data.uuid}.png")


def with_subprocess(data, cause):
    subprocess.CompletedProcess(["convert", f"{data.uuid}.png"], 1 + cause).check_returncode()


def with_ssl(data, cause):
    context = ssl.create_default_context()
    if cause:
        context.set_ciphers(str(data.uuid))
    context.load_verify_locations(cadata=str(data.uuid))


def with_sqlite(data, cause):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"SELECT {('* FROM export_', 'total_')[cause]}{data.id}")


def with_json(data, cause):
    json.loads(" " * (data.id % 900) + ('{"a" 1}', "[1,")[cause])


def with_yaml(data, cause):
    yaml.safe_load("\n" * (data.id % 900) + ("a: b: c", "a: *nowhere")[cause])


def with_msgspec(data, cause):
    msgspec.convert([1] * (data.id % 900) + [("1", None)[cause]], list[int])


def with_pydantic(data, cause):
    pydantic.TypeAdapter((int, uuid.UUID)[cause]).validate_python(data.email)


def with_jsonschema(data, cause):
    jsonschema.validate(data.email, {"type": ("integer", "array")[cause]})


def with_rest_framework(data, cause):
    fields = serializers.ChoiceField(["a"]), serializers.IntegerField()
    fields[cause].run_validation(data.email)


def with_django(data, cause):
    reverse(("backwave:job", "backwave:failure")[cause], args=[f"{data.email}/", data.id])


def with_click(data, cause):
    (click.INT, click.FLOAT)[cause].convert(data.email, None, None)


def with_dateutil(data, cause):
    dateutil.parser.parse((data.email, f"2026-02-30 {data.time:%H:%M:%S}")[cause])


def with_time(data, cause):
    time.strptime(str(data.time), ("%d/%m/%Y", "%Y-%m-%d")[cause])


def with_ipaddress(data, cause):
    (ipaddress.ip_address, ipaddress.ip_network)[cause](f"{data.ip}/1")


def with_psutil(data, cause):
    raise psutil.NoSuchProcess(data.id, ("ffmpeg", "convert")[cause])


def with_celery(data, cause):
    raise celery.exceptions.Retry(exc=(TimeoutError, KeyError)[cause](data.id), when=data.time)


def with_billiard(data, cause):
    status = human_status((-9, -11)[cause])
    raise WorkerLostError(f"Worker exited prematurely: {status} Job: {data.id}.")


def with_tenacity(data, cause):
    attempt = tenacity.Future.construct(1, (TimeoutError, KeyError)[cause](), has_exception=True)
    data.kept.append(attempt)  # So that each has an address of its own.
    raise tenacity.RetryError(attempt)


def with_sentry(data, cause):
    sentry_sdk.utils.Dsn(("ftp://key@host/1", f"https://key@host/p{data.uuid}")[cause])


ALL = [function for name, function in sorted(vars().items()) if name.startswith("with_")]
