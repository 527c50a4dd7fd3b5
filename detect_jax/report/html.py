"""Writes an offline page from a template. Everything that a template shows is escaped."""

import base64
import functools
import io
from typing import Any

import jinja2

from detect_jax.core import files
from detect_jax.core.store import RunStore


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def write_page(
    store: RunStore, template: str, file_name: str = "report.html", **values: Any
) -> None:
    """`template` is a path in the package, such as `repair/page.html`. It extends `base.html`."""
    files.write_text(store.path / file_name, rendered(template, **values))


def rendered(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(counted=counted, **values)


@functools.cache
def _templates() -> jinja2.Environment:
    folders = [jinja2.PackageLoader("detect_jax", folder) for folder in ("report/templates", "")]
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader(folders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def new_figure(width: float, height: float) -> Any:
    """A matplotlib figure of this many inches, which needs no screen and takes text literally."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams["text.parse_math"] = False
    return Figure((width, height), dpi=110, layout="constrained")


def saved_figure(store: RunStore, name: str, figure: Any) -> str:
    """Writes `figures/NAME.png`, and returns it as a data URI."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    store.write_bytes(f"figures/{name}.png", buffer.getvalue())
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
