"""What the SQL layer cannot carry. Each is refused by its name and its place in the spec."""

from typing import NoReturn

from kvd1 import limits
from kvd1.mapping.model import rules
from kvd1.mapping.model.columns import Column, columns_of
from kvd1.mapping.model.tree import Child, Document, Field
from kvd1.spec.model import Spec
from kvd1.sql_layer.tables import Place

_OTHERWISE = "Change that, or keep the wrapper."
_NUMBERS = ("INTEGER", "NUMERIC", "REAL")


def check_the_spec(spec: Spec) -> None:
    if spec.to == "kv":
        rules.refuse("to", "the data moves to KV, so there is no SQL to write", "Use the binding.")
    for name, family in spec.families.items():
        if family.misfits == "keep":
            hint = (
                'Write misfits = "throw" in the family, and run `kvd1 remap`. Without that line, a '
                "running migration keeps the setting that it had."
            )
            _refuse(f"families.{name}", 'misfits = "keep", since SQL cannot see a misfit', hint)
        if name in ("purge", "__proto__") and not family.keep:
            _refuse(f"families.{name}", "a family of that name", "Rename it, and give its `table`.")


def check_a_family(root: Place) -> None:
    for place in root.walk():
        _check_its_fields(place)
        _check_its_lookups(place)
        if not root.family.readonly:
            _check_its_table(place)
            _check_that_writes_hold(place)
    if root.family.where and not root.family.readonly:
        _refuse(root.node.section, "a `where` in a family that is not `readonly`")
    if len(root.mapped) > limits.D1_PARAMETERS - 5:
        _refuse(root.node.section, f"over {limits.D1_PARAMETERS - 5} columns")


def _refuse(section: str, feature: str, hint: str = _OTHERWISE) -> NoReturn:
    rules.refuse(section, f"`kvd1 code` cannot carry {feature}", hint)


def _check_its_fields(place: Place) -> None:
    node = place.node
    if isinstance(node.content, Document) and node.content.tuples:
        _refuse(node.section, "a path that ends in an index")
    for field in (*node.fields, *node.metadata.fields):
        if feature := _unsupported(field, is_whole=field is node.content):
            _refuse(f"{node.section}.columns.{field.column}", feature)
    members: list[Field | Child] = [*node.fields, *node.children]
    steps = (step for member in members for step in member.steps)
    if "__proto__" in (*steps, *place.table.column_names):
        _refuse(node.section, "the name __proto__")


def _unsupported(field: Field, is_whole: bool) -> str:
    if field.type == "any" or (field.type == "blob" and not is_whole):
        return f'type = "{field.type}"'
    if field.in_blob:
        return 'store = "blob"'
    if field.convert and (field.type in ("json", "timestamp") or field.via):
        return f"`convert` in a {'lookup' if field.via else field.type + ' column'}"
    return ""


def _check_its_lookups(place: Place) -> None:
    for lookup in place.node.lookups:
        if lookup.via or any(child.via for child in place.node.collections):
            _refuse(lookup.section, "a lookup that has lookups or children of its own")
        if len(lookup.link) > 1:
            _refuse(lookup.section, "an `on` of several columns")
        if lookup.derived:
            _refuse(lookup.section, "a `sql` column in a lookup")


def _check_its_table(place: Place) -> None:
    """Raises unless a put would keep each value as it is, and each row with its element."""
    section = place.node.section
    for column in columns_of(place.family, place.node):
        if _would_alter(place, column):
            declared = place.table.columns[column.name.lower()].declared
            is_a_part = column.name in place.family.key.names and column.affinity == "TEXT"
            hint = f"Write {{{column.name}:integer}} in its key." if is_a_part else _OTHERWISE
            _refuse(
                section, f'{column.affinity} values in the {declared} column "{column.name}"', hint
            )
    if place.parent is None:
        return
    child, parent = place.child, place.parent
    fields = {f.column.lower() for f in parent.node.fields if f.part is None and not f.via}
    if any(theirs.lower() in fields for _, theirs in child.link):
        _refuse(section, "a `parent_key` that points at a field, which a put may change")
    if place.children and not (child.position or child.map):
        _refuse(section, "children below a child that has `order`", "Give it a `position`.")
    if _may_change_rows(place) and (more := place.more_than_its_entry):
        _refuse(
            section,
            f"elements that may change rows, while {', '.join(more)} would stay behind",
            "Map those columns; or make it a map, or give it an `order` that a unique index has.",
        )


def _check_that_writes_hold(place: Place) -> None:
    """Raises if a put could succeed, and leave other values than it was given."""
    node = place.node
    for section, table in ((one.section, one.table) for one in (node, *node.lookups)):
        if place.layout.table(table).ignores:
            _refuse(section, f'the ON CONFLICT IGNORE of "{table}", which drops a row unseen')
    layout, name = place.layout, node.table.lower()
    adds_or_deletes = {
        write.trigger
        for write in layout.triggered[place.family.name]
        if (write.table, write.column) == (name, None)
    }
    for trigger in layout.catalog.users_triggers(name):
        if trigger.name in adds_or_deletes or trigger.ignores:
            _refuse(node.section, f'the trigger "{trigger.name}", which may drop a row unseen')
    for write in layout.overridden():
        if write.table == name:
            _refuse(node.section, f'the trigger "{write.trigger}", which sets "{write.column}"')


def _would_alter(place: Place, column: Column) -> bool:
    """Whether the real column's type could change a value."""
    affinity = place.table.columns[column.name.lower()].affinity
    types = {field.column: field.type for field in place.node.fields if not field.via}
    is_a_link = place.parent is not None and column.name in dict(place.child.link)
    is_computed = any(derived.column == column.name for derived in place.node.derived)
    is_a_pointer = any(column.name == lookup.link[0][1] for lookup in place.node.lookups)
    if is_a_link or is_computed or (is_a_pointer and column.name not in types):
        return False
    if column.affinity in _NUMBERS:
        return affinity == "TEXT"
    if column.affinity == "TEXT" and place.parent and column.name == place.child.map:
        return affinity in _NUMBERS
    is_plain_text = types.get(column.name) == "text" or column.name in place.identity
    return column.affinity == "TEXT" and is_plain_text and affinity in ("INTEGER", "REAL")


def _may_change_rows(place: Place) -> bool:
    """Whether an element may end in another row than it had."""
    if place.parent is None:
        return False
    is_by_position = place.child.position and not place.child.map
    return bool(place.is_rewritten or is_by_position or _may_change_rows(place.parent))
