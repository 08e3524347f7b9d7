"""A cell's outputs: what JupyterLab shows, with the site's version in the metadata."""

import inspect
from typing import Any

from IPython.display import display

from . import markup, records
from .lab_references import get_lab_index


def display_output(
    data: dict[str, Any], metadata: dict[str, Any] | None = None, **site: Any
) -> None:
    """Display the MIME bundle `data`. The build reads `site` from ``metadata["spma"]``."""
    display(data, metadata={**(metadata or {}), "spma": site}, raw=True)


def to_markdown(myst: str) -> str:
    """Return `myst` without roles. In JupyterLab, each reference has its readable text."""
    index = get_lab_index()
    return markup.strip_roles(myst, index.texts | index.local_texts if index else None)


def number_caption(kind: str, name: str, caption: str) -> str:
    """In JupyterLab, prefix `caption` with the number of the "Figure" or "Table" (`kind`)."""
    if index := get_lab_index():
        caption = f"**{index.add_output(kind, name)}.** {caption}"
        display_lab_script()
    return caption


def display_lab_script() -> None:
    if index := get_lab_index():
        display_output({"application/javascript": index.format_script()}, myst="")


def display_record(entry: records.Record | records.Curve) -> None:
    data, metadata = records.encode_output(entry)
    display(data, metadata=metadata, raw=True)


def display_caption(caption: str) -> None:
    caption = inspect.cleandoc(caption)
    myst = markup.format_directive("div", "spma-caption", caption)
    display_output({"text/markdown": to_markdown(caption)}, myst=myst)
