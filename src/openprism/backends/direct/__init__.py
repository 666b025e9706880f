"""Providers that are called over HTTP."""
