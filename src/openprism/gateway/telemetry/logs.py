"""The log: JSON lines on stderr, with figures and without keys or callers' text."""

import logging
from datetime import UTC, datetime

from openprism.base.redaction import Redactor
from openprism.gateway.json_body import dumps

log = logging.getLogger("openprism.gateway")


class JsonLines(logging.Formatter):
    """Formats a record as one line of JSON, with keys hidden."""

    def __init__(self) -> None:
        super().__init__()
        self.redactor = Redactor()

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": self.redactor.error(super().format(record)),
        }
        return dumps(line | getattr(record, "fields", {}))


def start_logging() -> JsonLines:
    handler, formatter = logging.StreamHandler(), JsonLines()
    handler.setFormatter(formatter)
    # The root stays at warnings, because libraries' debug lines hold headers and bodies.
    logging.getLogger().addHandler(handler)
    return formatter
