"""The templates, with escaping on for markup."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

# A long name may wrap after a separator, or between the words of CamelCase.
_WRAPS = re.compile(r"(?<=[_/\\])|(?<=\.)(?!\d)|(?<=[a-z])(?=[A-Z])")


def render(template: Path, **values: Any) -> str:
    environment = Environment(
        loader=FileSystemLoader(template.parent),
        autoescape=select_autoescape(["html.jinja", "svg.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template.name).render(name_parts=_WRAPS.split, **values)
