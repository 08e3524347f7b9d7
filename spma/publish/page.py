"""The functions with which a chapter displays its results, in JupyterLab and on the site.

Each displays an ordinary notebook output. Where the site needs more, such as numbered figures
and live references, the output's metadata carries a MyST version, which the build substitutes.
"""

import base64
import html
import inspect
import io
import json
import os
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython
lazy import matplotlib as mpl
lazy import matplotlib.pyplot as plt
lazy import pandas as pd
lazy import plotly.graph_objects as go
lazy from matplotlib.figure import Figure
lazy from numpy.typing import ArrayLike

from .. import plots
from . import markup, records
from .book import folder
from .cell_outputs import (
    display_caption,
    display_lab_script,
    display_output,
    display_record,
    number_caption,
    to_markdown,
)
from .markup import escape, join_words, number, tex
from .parameters import get_declared_defaults, validate_namespace
from .style import STYLE
from .verdicts import VERDICTS, format_claim

__all__ = [
    "begin",
    "claim",
    "claims",
    "escape",
    "figure",
    "folder",
    "join_words",
    "number",
    "plotly",
    "record",
    "record_curve",
    "record_curves",
    "require_defaults",
    "source",
    "table",
    "tex",
    "text",
    "video",
    "videos",
]

FIGURE_DPI = 200
CSS_PIXELS_PER_INCH = 100
VIDEO_GRID_STYLE = "display: grid; gap: 1em; grid-template-columns: repeat(2, minmax(0, 1fr))"


def begin() -> None:
    """Validate the parameters and set the figure style. Call it in the cell after the parameters.

    papermill injects any value unchecked, so this converts strings such as ``"false"`` to the
    declared types. Raises ValueError for an unknown name or an invalid value.
    """
    mpl.rcParams.update(STYLE)
    shell: Any = get_ipython()
    if shell:
        shell.push(validate_namespace(shell.history_manager.input_hist_raw, shell.user_ns))
    display_lab_script()


def require_defaults(*names: str, reason: str) -> None:
    """Raise ValueError if a parameter in `names` was set, although it has no effect.

    `reason` completes the message "NAME has no effect ...", as in "unless run_mujoco is true".
    """
    shell: Any = get_ipython()
    defaults = get_declared_defaults(shell.history_manager.input_hist_raw) if shell else {}
    for name in names:
        if name in defaults and shell.user_ns[name] != defaults[name]:
            raise ValueError(f"{name} = {shell.user_ns[name]!r} has no effect {reason}")


def text(myst: str) -> None:
    """Display `myst`: computed Markdown with maths, and roles such as ``{cite}``."""
    if myst := inspect.cleandoc(myst):
        display_output({"text/markdown": to_markdown(myst)}, myst=myst)


def figure(fig: Figure, name: str, *, caption: str, alt: str) -> None:
    """Display the Matplotlib figure `fig` with a `caption` and `alt` text.

    `name` is its label for ``{numref}``, and the name of its PDF.
    """
    _validate_label(name)
    alt = _validate_alt_text(name, alt)
    caption = inspect.cleandoc(caption)
    if "SPMA_PDF" in os.environ:
        pdf_directory = Path(os.environ["SPMA_PDF"])
        pdf_directory.mkdir(parents=True, exist_ok=True)
        plots.save(fig, pdf_directory / f"{name}.pdf")
    image = io.BytesIO()
    fig.savefig(image, format="png", dpi=FIGURE_DPI, facecolor="white")
    if fig.canvas.manager:  # pyplot would display it again at the end of the cell
        plt.close(fig)
    width = round(CSS_PIXELS_PER_INCH * fig.get_figwidth())
    display_output(
        {"image/png": base64.b64encode(image.getvalue()).decode(), "text/plain": alt},
        {"image/png": {"width": width, "alt": alt}},
        figure={"name": name, "caption": caption, "alt": alt, "width": width},
    )
    display_output({"text/markdown": to_markdown(number_caption("Figure", name, caption))}, myst="")


def plotly(fig: go.Figure, name: str, *, caption: str, alt: str) -> None:
    """Display the Plotly figure `fig`, as `figure` does. It needs no network and no kernel."""
    _validate_label(name)
    alt = _validate_alt_text(name, alt)
    fig = type(fig)(fig).update_layout(paper_bgcolor="white")
    display_output(
        {"application/vnd.plotly.v1+json": json.loads(fig.to_json()), "text/plain": alt},
        plotly={"name": name, "alt": alt},
    )
    display_caption(caption)


def video(path: str | Path, *, caption: str, alt: str) -> None:
    """Display the MP4 file at `path`, with a `caption` and `alt` text."""
    alt = _validate_alt_text("video", alt)
    display_output({"text/html": _format_player(path, alt), "text/plain": alt})
    display_caption(caption)


def videos(paths: Mapping[str, str | Path], *, caption: str, alt: str) -> None:
    """Display MP4 files in two columns, with one `caption`. `paths` maps titles to files.

    The text alternative of each video is its title followed by `alt`.
    """
    alt = _validate_alt_text("videos", alt)
    items = "".join(
        f'<div style="text-align: center">{_format_player(path, f"{title}: {alt}")}'
        f"<div>{html.escape(title)}</div></div>"
        for title, path in paths.items()
    )
    display_output(
        {"text/html": f'<div style="{VIDEO_GRID_STYLE}">{items}</div>', "text/plain": alt}
    )
    display_caption(caption)


def table(
    frame: pd.DataFrame,
    name: str | None = None,
    *,
    caption: str = "",
    columns: Mapping[str, str] | None = None,
    digits: int = 3,
) -> None:
    """Display `frame`, with numbers to `digits` significant figures. Its strings are Markdown.

    With a `name` and a `caption`, the site numbers the table, and ``{numref}`` can cite it.
    `columns` maps the columns to display, in order, to their headings.
    """
    if columns is not None:
        frame = frame[list(columns)].rename(columns=columns)
    body = markup.format_frame(frame, digits)
    if name is None:
        text(body)
        if caption:
            display_caption(caption)
        return
    _validate_label(name)
    caption = " ".join(caption.split())
    if not caption:
        raise ValueError(f"table {name!r} needs a caption to be numbered")
    myst = markup.format_directive("table", caption, body, name=name)
    caption = number_caption("Table", name, caption)
    display_output({"text/markdown": to_markdown(f"{caption}\n\n{body}")}, myst=myst)


def source(*functions: Callable[..., Any]) -> None:
    """Display the source code of `functions`, which may also be classes."""
    code = "\n\n".join(textwrap.dedent(inspect.getsource(function)) for function in functions)
    modules = dict.fromkeys(function.__module__ for function in functions)
    paths = ", ".join(f"`{module.replace('.', '/')}.py`" for module in modules)
    myst = f"````{{code-block}} python\n:caption: '{paths}'\n\n{code}````"
    display_output({"text/markdown": f"From {paths}:\n\n````python\n{code}````"}, myst=myst)


def record(name: str, value: float | str | bool, *, description: str = "") -> None:
    """Record `value` as the column `name` of a sweep. The site does not display it.

    `description` is plain text for the sweep's page.
    """
    display_record(records.make_record(name, value, description))


def record_curve(
    name: str,
    values: ArrayLike,
    x: ArrayLike | None = None,
    *,
    x_label: str = "x",
    description: str = "",
) -> None:
    """Record `values` against `x` (by default 0, 1, 2, ...) as the curve `name` of a sweep.

    `x_label` and `description` are plain text for the sweep's page.
    """
    display_record(records.make_curve(name, values, x, x_label, description))


def record_curves(
    frame: pd.DataFrame, *, x: str, y: str, by: str | Sequence[str], description: str = ""
) -> None:
    """Record column `y` of `frame` against column `x`, as one curve for each group of `by`.

    The name of a curve joins `y` and the group's values with underscores, as in ``gap_spma``.
    """
    columns = [by] if isinstance(by, str) else list(by)
    for key, group in frame.groupby(columns, sort=False, dropna=False):
        name = "_".join(map(str, (y, *key)))
        labels = ", ".join(plots.get_label(str(part)) for part in key)
        group_description = f"{description} ({labels})" if description else ""
        record_curve(name, group[y], group[x], x_label=x, description=group_description)


def claim(name: str, statement: str, *, where: str, verdict: str, evidence: str) -> None:
    """Display the paper's `statement` with its verdict, and enter it in the table of claims.

    `name` is unique in the book. `where` is the location in the paper, such as "Theorem 4.1".
    `verdict` is one of VERDICTS, computed by the chapter. `evidence` is a short sentence with the
    number that decides it.
    """
    _validate_label(name)
    if verdict not in VERDICTS:
        raise ValueError(f"verdict must be one of {', '.join(VERDICTS)}; not {verdict!r}")
    statement = " ".join(statement.split())
    evidence = " ".join(evidence.split())
    entry = records.Claim(name, statement, where, verdict, evidence)
    markdown, myst = format_claim(entry)
    display_output({"text/markdown": markdown}, myst=myst, claim=asdict(entry))


def claims() -> None:
    """Mark where the build inserts the claims of all chapters, with a table for each chapter."""
    note = "*`spma build` gathers the chapters' verdicts into a table here.*"
    display_output({"text/markdown": note}, claims=True)


def _format_player(path: str | Path, alt: str) -> str:
    label = html.escape(alt)
    data = base64.b64encode(Path(path).read_bytes()).decode()
    return (
        f'<video controls loop muted playsinline aria-label="{label}" style="max-width: 100%"'
        f' src="data:video/mp4;base64,{data}">{label}</video>'
    )


def _validate_alt_text(name: str, alt: str) -> str:
    if not alt.strip():
        raise ValueError(f"{name} needs alt text, for readers who cannot see it")
    return " ".join(alt.split())


def _validate_label(name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise ValueError(f"name must be lower-case letters, digits, - and _, not {name!r}")
