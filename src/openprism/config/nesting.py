"""Keeping a model from starting a panel of its own, and that panel's models from starting more."""

from collections.abc import Mapping

from openprism.errors import UsageError

SEAT_VARIABLE = "OPENPRISM_INSIDE_SEAT"
"""Set for each program that answers as a seat, and so for whatever that starts."""


def refuse_inside_seat(env: Mapping[str, str]) -> None:
    if env.get(SEAT_VARIABLE):
        raise UsageError(
            f"OpenPrism will not run here: it was started by a panelist or judge of another run ({SEAT_VARIABLE} is "
            "set), and panels inside panels would multiply the cost.",
            hint="Answer the question yourself, without OpenPrism.",
        )
