"""Shows a report in a notebook."""

from __future__ import annotations

import html


def framed(page: str | None) -> str | None:
    """A frame keeps the page's style and the notebook's apart."""
    return page and (
        f'<iframe title="Report" sandbox srcdoc="{html.escape(page)}" '
        'style="width: 100%; height: 45rem; border: 1px solid #ccc"></iframe>'
    )
