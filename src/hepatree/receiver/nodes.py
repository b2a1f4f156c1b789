"""DICOM nodes as users name them, and how to trust them."""

import ipaddress
import re
import ssl
from pathlib import Path
from typing import NamedTuple

from hepatree.errors import InputError, reading

_TITLE = r"(?P<title>[!-?A-\[\]-~](?:[ -?A-\[\]-~]{0,14}[!-?A-\[\]-~])?)"
"""Up to 16 ASCII characters, without a backslash or an at sign."""


def parse_title(text: str) -> str:
    if not re.fullmatch(_TITLE, text.strip()):
        raise InputError(f"{text!r} is no AE title. Give up to 16 ASCII characters with `title`.")
    return text.strip()


class Caller(NamedTuple):
    title: str
    network: ipaddress.IPv4Network | ipaddress.IPv6Network | None

    @classmethod
    def parse(cls, text: str) -> Caller:
        advice = f"`allow` takes TITLE or TITLE@ADDRESS, such as PACS@10.0.0.5, and not {text!r}."
        if not (found := re.fullmatch(rf"{_TITLE}(@(?P<network>.+))?", text.strip())):
            raise InputError(advice)
        try:
            return cls(
                found["title"], ipaddress.ip_network(found["network"], False) if found["network"] else None
            )
        except ValueError as error:
            raise InputError(advice) from error

    def is_(self, title: str, address: str) -> bool:
        return title == self.title and (not self.network or ipaddress.ip_address(address) in self.network)


class Destination(NamedTuple):
    title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Destination:
        found = re.fullmatch(rf"{_TITLE}@\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d{{1,5}})", text.strip())
        if not found or not 0 < int(found["port"]) < 2**16:
            raise InputError(f"`send` takes TITLE@HOST:PORT, such as PACS@10.0.0.5:104, and not {text!r}.")
        return cls(found["title"], found["host"], int(found["port"]))


class Tls(NamedTuple):
    """Both sides prove who they are, whichever calls."""

    serving: ssl.SSLContext
    calling: ssl.SSLContext

    @classmethod
    def of(cls, certificate: Path | None, key: Path | None, authority: Path | None) -> Tls | None:
        if not (certificate or key or authority):
            return None
        if not (certificate and authority):
            raise InputError(
                "TLS needs `tls_cert` and `tls_ca`, and `tls_key` unless the first holds the key."
            )
        contexts = []
        for purpose in (ssl.Purpose.CLIENT_AUTH, ssl.Purpose.SERVER_AUTH):
            with reading(authority):
                contexts.append(context := ssl.create_default_context(purpose, cafile=authority))
            with reading(f"{certificate} with its key"):
                context.load_cert_chain(certificate, key, password="")
            context.verify_mode = ssl.CERT_REQUIRED
        return cls(*contexts)
