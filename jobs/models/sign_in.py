"""Recent tries to sign in through ``jobs.auth_urls``."""

from django.db import models

from jobs.models.base import ExactTextField, Model


class SignInTry(Model):
    # Digests, since people type their password in place of their name.
    name = ExactTextField(max_length=64, db_index=True)
    address = ExactTextField(max_length=64)
    at = models.DateTimeField(db_index=True)
