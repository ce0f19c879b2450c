"""The templates, which escape everything, and the policy that lets a page load nothing."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import fairwatch
from fairwatch.explain.words import segment_name
from fairwatch.page import charts, words


@cache
def _style() -> str:
    return (files("fairwatch.page") / "templates" / "style.css").read_text(encoding="utf-8")


def content_security_policy() -> str:
    """No script, and no request but for the page itself."""
    digest = base64.b64encode(hashlib.sha256(_style().encode()).digest()).decode()
    return f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'self'"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fairwatch.page"),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters.update(
        figure=words.figure, people=words.count, percent=words.percent, when=words.when, metric_title=words.title
    )
    environment.globals.update(
        words=words,
        charts=charts,
        segment_name=segment_name,
        style=Markup(_style()),
        policy=content_security_policy(),
        version=fairwatch.__version__,
    )
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)
