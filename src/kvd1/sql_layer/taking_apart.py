"""The statements of a put that take a document apart, into the cells of its rows."""

import re

from kvd1.mapping.model.tree import Document
from kvd1.sql_layer.cells import Cells, as_given
from kvd1.sql_layer.tables import Place
from kvd1.sql_layer.typescript import Lines, indented, listed, literal


def taking_apart(cells: dict[Place, Cells], place: Place) -> Lines:
    """Gives the statements that fill the node's `rows`, and those of the nodes below it."""
    node, own, lines = place.node, cells[place], []
    content, name = node.content, literal(node.table)
    documents = {"metadata": node.metadata} if node.metadata.fields else {}
    if any(re.search(rf"\b{place.item}Json\b", cell) for cell in own.expressions):
        lines.append(f"const {place.item}Json = toJson({as_given(place)});")
    if isinstance(content, Document) and not (content.scalar or content.is_collection):
        given = as_given(place) if place.parent else "copy(value)"
        lines.append(f"const {place.item} = fields({given}, {name});")
        documents[place.item] = content
    if node.metadata.fields:
        lines.append('const metadata = fields(copy(options.metadata ?? {}), "metadata");')
    for variable, document in documents.items():
        lines += _before_its_fields(place, document, variable)
    for child in place.children:
        lines += _each_element(cells, child)
    if place.parent:
        lines += listed(f"{place.rows}.push([", own.expressions, "]);")
    elif own.expressions:
        lines += listed("const row = [", own.expressions, "];")
    left = (variable for variable, document in documents.items() if not document.rest)
    return lines + [f"nothingLeft({variable}, {name});" for variable in left]


def _before_its_fields(place: Place, document: Document, variable: str) -> Lines:
    lines = [f"remove({variable}, {literal(steps)});" for steps in document.drops]
    for field in document.fields:
        if field.null or field.default or field.fallbacks:
            lines.append(f"remove({variable}, {literal(field.steps)}, (found) => found === null);")
        if field.part is not None:
            part, name = place.family.key.names[field.part], literal(".".join(field.steps))
            taken = f'take({variable}, {literal(field.steps)}, "{field.type}")'
            lines.append(f"sameAsKey({taken}, key.{part}, {name});")
    return lines


def _each_element(cells: dict[Place, Cells], place: Place) -> Lines:
    child, parent = place.child, place.parent
    assert parent
    found = as_given(parent) if parent.parent else "copy(value)"
    if child.steps:
        taking = "remove" if child.empty else "takeAll"
        found = f"{taking}({parent.item}, {literal(child.steps)}) ?? {child.brackets}"
    arguments = f"{found}, {literal('.'.join(child.steps) or child.table)}"
    pairs = f"{'members' if child.map else 'elements'}({arguments})"
    body = taking_apart(cells, place)
    index = place.index if any(re.search(rf"\b{place.index}\b", line) for line in body) else ""
    return [f"for (const [{index}, {as_given(place)}] of {pairs}) {{", *indented(body), "}"]
