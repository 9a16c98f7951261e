"""Data to draft a spec from, and edits to the draft."""

import json

from tests.support.project import SAMPLES
from tests.support.shapes import SHAPES, shape


def records_of(name):
    return shape(name) if name in SHAPES else json.loads((SAMPLES / f"{name}.json").read_bytes())


def edit_spec(project, old, new):
    spec = project.folder / "kvd1.toml"
    spec.write_text(spec.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
