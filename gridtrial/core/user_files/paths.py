"""Works out, without running it, which paths an expression in a plugin's code can stand for.

Every value is text, and a name stands for all that is given to that name anywhere in the code. Paths that
are written out from the root count for nothing, since a copy of such a file would never be opened.
"""

import ast
import glob
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from typing import Any

MAX_VALUES = 2_000  # Of one expression.
SAME_VALUE = ("str", "fspath", "resolve", "absolute", "abspath", "realpath", "as_posix", "sorted", "list")
OF_TEXTS: dict[str, Callable[..., Any]] = {
    "Path": Path,
    "join": Path,
    "joinpath": Path,
    "dirname": lambda path: Path(path).parent,
    "with_name": lambda path, name: Path(path).with_name(name),
    "with_suffix": lambda path, suffix: Path(path).with_suffix(suffix),
    "format": str.format,
}
OPERATORS: dict[type, Callable[..., Any]] = {ast.Div: Path, ast.Add: str.__add__}
LISTINGS = ("glob", "rglob", "iterdir", "listdir")
BUILDERS = (*SAME_VALUE, *OF_TEXTS, *LISTINGS)


def name_of(node: ast.AST) -> str:
    """The last word of `model`, `self.model` or `np.load`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def leaves(value: Any) -> Iterator[str]:
    """The texts in a setting."""
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves(each)
    else:
        yield str(value)


class Paths:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._given: dict[str, list[ast.expr]] = defaultdict(list)
        self._parameters: dict[str, list[str]] = {}
        self._calls: dict[str, list[ast.Call]] = defaultdict(list)
        self._file_of: dict[ast.AST, Path] = {}
        self._known: dict[str, set[str]] = {}

    def learn(self, path: Path, nodes: list[ast.AST]) -> None:
        self._known.clear()
        for node in nodes:
            if name_of(node) == "__file__":
                self._file_of[node] = path
            match node:
                case ast.Assign(targets=targets, value=value):
                    for target in targets:
                        self._given[name_of(target)].append(value)
                case ast.AnnAssign(target=target, value=ast.expr() as value):
                    self._given[name_of(target)].append(value)
                case ast.For(target=target, iter=value) | ast.comprehension(target=target, iter=value):
                    self._given[name_of(target)].append(value)
                case ast.FunctionDef(name=name, args=arguments):
                    names = [each.arg for each in arguments.args if each.arg not in ("self", "cls")]
                    self._parameters[name] = names
                    for parameter, value in zip(reversed(names), reversed(arguments.defaults), strict=False):
                        self._given[parameter].append(value)
                case ast.ClassDef(name=name, body=body):
                    for method in body:
                        if isinstance(method, ast.FunctionDef) and method.name == "__init__":
                            self._parameters[name] = [each.arg for each in method.args.args[1:]]
                case ast.Call():
                    self._calls[name_of(node.func)].append(node)

    def is_own(self, function: str) -> bool:
        return function in self._parameters

    def values(self, node: ast.AST) -> set[str]:
        match node:
            case ast.Constant(value=str() | int() as value):
                return set() if os.path.isabs(str(value)) else {str(value)}  # noqa: PTH117 - any text
            case ast.Name(id="__file__"):
                return {str(self._file_of[node])}
            case ast.Attribute(attr="parent" | "stem" as part, value=path):
                return {str(getattr(Path(each), part)) for each in self.values(path)}
            case ast.Subscript(value=ast.Attribute(attr="parents", value=path), slice=level):
                return _each(lambda path, level: Path(path).parents[int(level)], self._all(path, level))
            case ast.Name() | ast.Attribute():
                return self._named(name_of(node))
            case ast.Subscript(value=inner):
                return self.values(inner)
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Dict(values=items):
                return set().union(*self._all(*items))
            case ast.IfExp(body=one, orelse=other):
                return self.values(one) | self.values(other)
            case ast.JoinedStr(values=parts):
                return _each(lambda *texts: "".join(texts), [self._part(part) for part in parts])
            case ast.BinOp(op=ast.Div() | ast.Add() as operator, left=left, right=right):
                tail = self._part(right) if isinstance(operator, ast.Add) else self.values(right)
                return _each(OPERATORS[type(operator)], [self.values(left), tail])
            case ast.Call():
                return self._returned(node)
        return set()

    def _all(self, *nodes: ast.AST) -> list[set[str]]:
        return [self.values(node) for node in nodes]

    def _part(self, node: ast.AST) -> set[str]:
        """A piece of a longer text, which may well start with a slash."""
        if isinstance(node, ast.FormattedValue):
            specs = self.values(node.format_spec) if node.format_spec else {""}
            return _each(_formatted, [self.values(node.value), specs])
        return {str(node.value)} if isinstance(node, ast.Constant) else self.values(node)

    def _named(self, name: str) -> set[str]:
        if name not in self._known:
            self._known[name] = set()  # This ends a name that is defined by itself.
            if name in self._settings:
                found = {text for text in leaves(self._settings[name]) if not Path(text).is_absolute()}
            else:
                found = set().union(*self._all(*self._given[name], *self._passed_as(name)))
            self._known[name] = found
        return self._known[name]

    def _passed_as(self, name: str) -> Iterator[ast.expr]:
        for function, parameters in self._parameters.items():
            for call in self._calls[function] if name in parameters else ():
                yield from call.args[parameters.index(name) :][:1]
                yield from (keyword.value for keyword in call.keywords if keyword.arg == name)

    def _returned(self, call: ast.Call) -> set[str]:
        function = name_of(call.func)
        if function not in (*BUILDERS, "range"):
            return set()
        arguments = self._all(*call.args)
        if isinstance(call.func, ast.Attribute) and (owner := self.values(call.func.value)):
            arguments.insert(0, owner)
        if function in OF_TEXTS:
            return _each(OF_TEXTS[function], arguments)
        if function in SAME_VALUE:
            return set().union(*arguments)
        found: set[str] = set()
        for texts in islice(product(*arguments), MAX_VALUES):
            with suppress(ValueError, TypeError, OSError):
                found.update(map(str, islice(_listed(function, *texts), MAX_VALUES)))
        return found


def _listed(function: str, first: str, *others: str) -> Iterator[object]:
    if function == "range":
        yield from range(int(first), *map(int, others))
    elif not Path(first).is_absolute():
        return
    elif function == "listdir":
        yield from (path.name for path in Path(first).iterdir())
    elif function == "glob" and not others:
        yield from glob.iglob(first)  # noqa: PTH207 - the plugin's own call
    else:
        yield from getattr(Path(first), function)(*others)


def _formatted(text: str, spec: str) -> str:
    return format(int(text) if spec and text.isdecimal() else text, spec)


def _each(function: Callable[..., Any], arguments: list[set[str]]) -> set[str]:
    results = set()
    for texts in islice(product(*map(sorted, arguments)), MAX_VALUES):
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            results.add(str(function(*texts)))
    return results
