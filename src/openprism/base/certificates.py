"""The certificate authorities that are trusted."""

import os
import ssl
import sys

import httpx


def trusted_certificates() -> ssl.SSLContext:
    """Those in `SSL_CERT_FILE` or `SSL_CERT_DIR`, or else the system's, where a company puts its own."""
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return httpx.create_ssl_context()
    if sys.platform in ("darwin", "win32"):
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = httpx.create_ssl_context()  # A small container may have no store, so httpx's bundle stays.
    context.load_default_certs()
    return context
