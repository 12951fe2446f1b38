"""Filling in a template, with users' text escaped."""

from typing import Any

import jinja2

from distml.data.paths import PathLike, replacing


def write_page(path: PathLike, template: str, content: dict[str, Any]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("distml.app.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=lambda share: f"{share:.2%}",
        commas=lambda count: f"{count:,}",
        px=lambda length: f"{length:.1f}",
        value=lambda value: f"{value:.6g}" if isinstance(value, float) else value,
    )
    page = environment.get_template(template).render(content)
    with replacing(path) as unfinished:
        unfinished.write_text(page, encoding="utf-8", errors="replace")
