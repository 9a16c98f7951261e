"""Finds the calls on the KV binding, and the keys that each is made with."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from tree_sitter import Node

from kvd1.discovery.source.modules import FUNCTIONS, Project, ancestors, child, text_of
from kvd1.discovery.source.shapes import Expression, Hole, Reader, Shape, arguments_of, name_of

Operation = Literal["read", "write", "delete", "list"]
_OPERATIONS: dict[str, Operation] = {
    "get": "read",
    "getWithMetadata": "read",
    "put": "write",
    "delete": "delete",
    "list": "list",
}
_METHOD = re.compile(
    rb"\.(?<!searchParams\.)(?<!headers\.)\s*(get|getWithMetadata|put|delete|list)\s*(?:\?\.)?[<(]"
)
_NAMED_AS_KV = re.compile(r"(?:^|_)(?:kv|KV)(?![a-z])|[a-z](?:Kv|KV)(?![a-z])")
_LEVELS_OF_HELPERS = 3


@dataclass(frozen=True)
class Call:
    path: str
    line: int
    operation: Operation
    keys: tuple[Shape, ...]  # for a list, its prefixes
    functions: tuple[int, ...]  # where those around it begin, the nearest first
    is_certain: bool = True  # False if only a name suggests that it is on this binding
    reads_metadata: bool = False
    is_a_helper: bool = False  # its keys come from its function's callers, which are calls too
    through: str = ""  # for such a caller: the place of the call on the binding

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"


@dataclass(frozen=True, eq=False)
class _Site:
    """A call on the binding, perhaps as one caller of the function around it would make it."""

    call: Call
    key: Expression | None
    helpers: tuple[tuple[Expression, Node], ...]  # around the call so far; any may supply the key


def find_calls(project: Project, bindings: Collection[str], others: Collection[str]) -> list[Call]:
    """`others` are the project's other KV bindings."""
    sites = list(_direct_sites(project, bindings, others))
    calls: list[Call] = []
    for _ in range(_LEVELS_OF_HELPERS):
        waiting = {site: name for site in sites if (name := _helper_that_knows(site.call))}
        through = list(_through_callers(project, waiting))
        known = {site for site, _ in through}
        calls += [replace(site.call, is_a_helper=site in known) for site in sites]
        sites = [site for _, site in through]
    return calls + [site.call for site in sites]


def _direct_sites(
    project: Project, bindings: Collection[str], others: Collection[str]
) -> Iterator[_Site]:
    for path, text in project.files.texts.items():
        found = list(_METHOD.finditer(text))
        module = project.module(path) if found else None
        for method in found if module else ():
            assert module
            name = module.at(method.start(1))
            receiver = name.parent and child(name.parent, "object")
            call = next((one for one in ancestors(name) if one.type == "call_expression"), None)
            if not (receiver and call and name.type == "property_identifier"):
                continue
            which = _Binding(project, bindings, others).which(Expression(module, receiver))
            if which in ("ours", "some"):
                operation = _OPERATIONS[text_of(name)]
                key = next(iter(arguments_of(Expression(module, call))), None)
                is_certain = which == "ours" or not others
                yield _site(project, Expression(module, name), operation, key, is_certain)


def _site(
    project: Project, at: Expression, operation: Operation, key: Expression | None, is_certain: bool
) -> _Site:
    reader, functions = Reader(project), [f for f in ancestors(at.node) if f.type in FUNCTIONS]
    keys: list[Shape] = [()]
    given = key and reader.resolved(key)
    if key and given and operation == "list" and given.node.type == "object":
        prefix = reader.member(given, "prefix")
        keys = reader.shapes(prefix) if prefix else keys
    elif key and given and given.node.type == "array":  # a bulk read
        keys = [
            shape for one in given.node.named_children for shape in reader.shapes(given.at(one))
        ]
    elif key:
        keys = reader.shapes(key)
    starts = tuple(function.start_byte for function in functions)
    line = at.node.start_point.row + 1
    reads_metadata = text_of(at.node) == "getWithMetadata"
    call = Call(at.module.path, line, operation, tuple(keys), starts, is_certain, reads_metadata)
    return _Site(call, key, tuple((at, function) for function in functions))


def _helper_that_knows(call: Call) -> str:
    """Names the function whose parameter is how a key begins, if there is one."""
    firsts = (shape[0] for shape in call.keys if shape)
    return next((first.parameter_of for first in firsts if isinstance(first, Hole)), "")


def _through_callers(project: Project, waiting: dict[_Site, str]) -> Iterator[tuple[_Site, _Site]]:
    """Makes each call again, as each caller of its helper would."""
    names = "|".join(map(re.escape, set(waiting.values())))
    pattern = re.compile(rf"\b({names})\s*[<(]".encode())
    for path, text in project.files.texts.items() if waiting else ():
        found = list(pattern.finditer(text))
        module = project.module(path) if found else None
        for mention in found if module else ():
            assert module
            at = Expression(module, module.at(mention.start()))
            call = _call_of(at.node)
            for site in (s for s, name in waiting.items() if call and name == text_of(at.node)):
                assert call
                if made := _made_by(project, site, at, at.at(call)):
                    yield site, made


def _call_of(name: Node) -> Node | None:
    """Gives the call in which this name is the function."""
    for above in ancestors(name):
        if above.type == "call_expression":
            callee = child(above, "function")
            return above if callee and callee.end_byte == name.end_byte else None
        if above.type not in ("member_expression", "await_expression"):
            return None
    return None


def _made_by(project: Project, site: _Site, name: Expression, call: Expression) -> _Site | None:
    """Gives the site with this caller's arguments. None if it may be calling something else."""
    inside, helper = next(
        (pair for pair in site.helpers if name_of(pair[1]) == text_of(name.node)), (None, None)
    )
    if not (inside and helper and site.key):
        return None
    callee = Reader(project).resolved(call.at(child(call.node, "function") or call.node))
    is_that_helper = (callee.module.path, callee.node.start_byte) == (
        inside.module.path,
        helper.start_byte,
    )
    if not is_that_helper and callee.node.type in FUNCTIONS:
        return None
    key = _with_arguments(site.key, (inside.module.path, helper.start_byte), arguments_of(call))
    # A method as common as `get` is this one only if its key turns out to be of some family.
    is_certain = site.call.is_certain and (is_that_helper or len(text_of(name.node)) > 6)
    made = _site(project, name, site.call.operation, key, is_certain)
    through, reads_metadata = site.call.through or site.call.place, site.call.reads_metadata
    made = replace(made, call=replace(made.call, through=through, reads_metadata=reads_metadata))
    has_a_prefix = any(shape and isinstance(shape[0], str) for shape in made.call.keys)
    return made if is_certain or has_a_prefix else None


def _with_arguments(key: Expression, place: tuple[str, int], given: list[Expression]) -> Expression:
    """Says what a function was called with, to the key and to all that it is made of."""
    inner = {
        other: [_with_arguments(one, place, given) for one in known]
        for other, known in key.arguments.items()
    }
    return key._replace(arguments={**inner, place: given})


class _Binding:
    """Tells whether an expression is a KV binding: ours, another, or some KV or other."""

    def __init__(
        self, project: Project, bindings: Collection[str], others: Collection[str]
    ) -> None:
        self._reader, self._bindings, self._others = Reader(project), bindings, others

    def which(self, expression: Expression, depth: int = 0) -> str | None:
        node = expression.node
        name = text_of(child(node, "property") or child(node, "index") or node).strip("'\"#")
        declared = node.type == "identifier" and expression.module.declared(name, node)
        member = declared[1].member if declared else None
        if {name, member} & {*self._bindings} or text_of(child(node, "function")) == "wrap":
            return "ours"
        if {name, member} & {*self._others}:
            return "another"
        for source in self._sources(expression) if depth < 8 else ():
            if found := self.which(source, depth + 1):
                return found
        is_typed = declared and "KVNamespace" in text_of(child(declared[1].node, "type"))
        if text_of(child(node, "object")) == "this":
            typed = rf"\b{re.escape(name)}[?!]?:\s*KVNamespace".encode()
            is_typed = bool(re.search(typed, expression.module.text))
        is_a_name = node.type in ("identifier", "member_expression")
        return "some" if is_typed or (is_a_name and _NAMED_AS_KV.search(name)) else None

    def _sources(self, expression: Expression) -> list[Expression]:
        node = expression.node
        if node.type in ("binary_expression", "ternary_expression"):
            return [expression.at(part) for part in node.named_children]
        if node.type == "call_expression":
            return self._reader.results(expression)
        following = self._reader.definition(expression)
        return [following] if following else []
