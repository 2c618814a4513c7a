"""What MkDocs does to each page as it builds the site."""

import re
from typing import Any

from latex2mathml.converter import convert


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Equations become MathML, which browsers draw with no script. generate.py's markers go."""
    markdown = re.sub(
        r"^\$\$(.+?)\$\$$",
        lambda found: f'<div class="equation">{convert(found[1], display="block")}</div>',
        markdown,
        flags=re.S | re.M,
    )
    return re.sub(r"<!-- /?(zoo|fmt)\b.*? -->", "", markdown)
