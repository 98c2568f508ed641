"""How the sample shop's services fail."""

from jobs import Permanent


class CardDeclined(Permanent):
    pass


class MailboxUnknown(Permanent):
    pass


class AddressRejected(Permanent):
    pass


class UnsupportedImage(Permanent):
    pass


class RateLimited(Exception):
    pass


class BadGateway(Exception):
    pass


class LockNotAvailable(Exception):
    pass


# Only a planted incident raises the rest.


class CertificateExpired(Exception):
    pass


class SigningKeyRevoked(Exception):
    pass


class SchemaMismatch(Exception):
    pass
