"""The look that every HTML page shares: one file that loads nothing and runs only its own script.

Templates, styles and scripts are named by their path under `views`, such as `html/base.html`.
"""

import base64
import functools
import hashlib
from collections.abc import Sequence
from importlib import resources

import jinja2
from markupsafe import Markup

from nodeward import __version__
from nodeward.views.page import printable
from nodeward.words import counted, some_of

_PACKAGE = "nodeward.views"


def render(
    template: str,
    *,
    styles: Sequence[str] = (),
    scripts: Sequence[str] = (),
    refreshes: bool = False,
    **values: object,
) -> str:
    """Render a template that extends `html/base.html`. If it `refreshes`, it may fetch itself."""
    style, script = _joined("html/base.css", *styles), _joined(*scripts)
    policy = ["default-src 'none'", "base-uri 'none'", "form-action 'none'", "img-src data:"]
    policy.append(f"style-src {_digest(style)}")
    if script:
        policy.append(f"script-src {_digest(script)}")
    if refreshes:
        policy.append("connect-src 'self'")
    frame = {"style": Markup(style), "script": Markup(script), "policy": "; ".join(policy)}
    return _environment().get_template(template).render(values, frame=frame)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(_PACKAGE, "."),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(counted=counted, some_of=some_of, number="{:,}".format)
    environment.globals["version"] = __version__
    return environment


def _as_text(value: object) -> object:
    """Spell out the characters that reverse or hide text, which escaping lets through."""
    if value is None:
        return ""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@functools.cache
def _joined(*names: str) -> str:
    return "".join(resources.files(_PACKAGE).joinpath(name).read_text("utf-8") for name in names)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
