"""A program that turns a page into Markdown: JSON of its URL and charset, a newline and its bytes in; UTF-8 out.

Some pages cost the extractor minutes and gigabytes. A process can be killed, and a thread cannot.
"""

import json
import sys

_MEMORY = 1 << 30
_CPU_SECONDS = 60
"""Ends it if its parent was killed first."""


def main() -> None:
    if sys.platform == "linux":
        import resource

        for kind, most in ((resource.RLIMIT_DATA, _MEMORY), (resource.RLIMIT_CPU, _CPU_SECONDS)):
            if resource.getrlimit(kind)[1] == resource.RLIM_INFINITY:
                resource.setrlimit(kind, (most, most))
    import trafilatura

    url, charset = json.loads(sys.stdin.buffer.readline())
    body = sys.stdin.buffer.read()
    # With no charset in the header, the extractor works it out.
    page = body.decode(charset, "replace") if charset else body
    text = trafilatura.extract(page, url, output_format="markdown", include_links=True, favor_recall=True)
    sys.stdout.buffer.write((text or "").encode("utf-8", "replace"))


if __name__ == "__main__":
    main()
