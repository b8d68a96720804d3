"""Reading one Python file without running it: a checksum of what it does, and the other code that it names."""

import ast
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

CHECKSUM_LENGTH = 20
NAME_LOADERS = frozenset({"__import__", "import_module", "get_class", "get_method", "get_object", "get_static_method"})
"""The functions of importlib and Hydra that import code by its dotted name."""

_PATH_LOADERS = frozenset({"addsitedir", "run_path", "SourceFileLoader", "spec_from_file_location"})
_IGNORED_FIELDS = frozenset({"ctx", "kind", "type_comment", "type_ignores"})


@dataclass(frozen=True)
class SourceFile:
    """What the source of one module tells.

    Attributes
    ----------
    checksum : str
        Of its syntax tree, so that comments, docstrings and formatting don't count.
    imports : tuple of str
        Every name that may be a module that it imports, by a statement or by giving a loader a literal name.
    strings : tuple of str
        Its string literals.
    loads_by_variable : bool
        Whether it gives a loader a name that isn't a literal.
    loads_by_path : bool
        Whether it uses ``sys.path``, or loads code from a file's path.
    """

    checksum: str
    imports: tuple[str, ...] = ()
    strings: tuple[str, ...] = ()
    loads_by_variable: bool = False
    loads_by_path: bool = False


@cache
def read(module: str, path: Path) -> SourceFile:
    """Read the file at `path`, whose relative imports start from the full name `module`."""
    source = path.read_bytes()
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a compiled extension, or a broken file whose import will say so
        return SourceFile(hashlib.sha256(source).hexdigest())
    nodes: list[ast.AST] = []
    text = _canonical(tree, nodes)
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    loaded = [_literal_name(call, package) for call in _loader_calls(nodes)]
    imports = list(_imports(nodes, package))
    for name in filter(None, loaded):
        imports += prefixes(name)
    return SourceFile(
        checksum=hashlib.sha256(json.dumps([text]).encode()).hexdigest()[:CHECKSUM_LENGTH],
        imports=tuple(imports),
        strings=tuple(sorted(set(_strings(nodes)))),
        loads_by_variable=None in loaded,
        loads_by_path="sys.path" in imports or any(map(_loads_by_path, nodes)),
    )


def prefixes(text: str) -> list[str]:
    """List ``a``, ``a.b`` and ``a.b.c`` for the text ``a.b.c``, and nothing for text that is no dotted name."""
    parts = text.split(".")
    if not all(part.isidentifier() for part in parts):
        return []
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def _canonical(node: object, visited: list[ast.AST]) -> str:
    """Write a syntax tree as text, adding its nodes to `visited`.

    Unlike `ast.dump`, this leaves out empty fields, which each new Python adds to.
    """
    if isinstance(node, list):
        return f"[{','.join([_canonical(item, visited) for item in node if not _is_inert(item)])}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    visited.append(node)
    if isinstance(node, ast.JoinedStr):
        return f"f({_canonical(_pieces(node), visited)})"
    text = type(node).__name__
    for name in node._fields:
        value = getattr(node, name, None)
        if name not in _IGNORED_FIELDS and value is not None and value != []:
            text += f" {name}={_canonical(value, visited)}"
    return f"({text})"


def _is_inert(node: object) -> bool:
    """Tell whether a statement is a docstring, `pass`, the version number or a block for type checkers."""
    if not isinstance(node, ast.stmt):
        return False
    match node:
        case ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
        case ast.Assign(targets=[ast.Name(id="__version__")]) | ast.AnnAssign(target=ast.Name(id="__version__")):
            return True
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), orelse=[]):
            return True
    return False


def _pieces(string: ast.JoinedStr) -> list[object]:
    """Give an f-string's fields and the text between them, which Pythons divide differently."""
    pieces: list[object] = [""]
    for value in string.values:
        if isinstance(value, ast.Constant):
            pieces[-1] = f"{pieces[-1]}{value.value!s}"
        else:
            pieces += [value, ""]
    return pieces


def _imports(nodes: list[ast.AST], package: str) -> Iterator[str]:
    """Give every name that may be a module that an import statement loads."""
    aliases_of_noflite = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name
                bound = alias.name if alias.asname else alias.name.partition(".")[0]
                yield bound
                if bound == "noflite":
                    aliases_of_noflite.add(alias.asname or bound)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)
    if aliases_of_noflite:
        for node in nodes:
            match node:
                case ast.Attribute(value=ast.Name(id=name), attr=attribute) if name in aliases_of_noflite:
                    yield f"noflite.{attribute}"


def _strings(nodes: list[ast.AST]) -> Iterator[str]:
    """Give every string literal, and the text between the fields of every f-string."""
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield from (piece for piece in _pieces(node) if isinstance(piece, str))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def _loader_calls(nodes: list[ast.AST]) -> list[ast.Call]:
    aliases = {node.asname for node in nodes if isinstance(node, ast.alias) and node.name in NAME_LOADERS}
    loaders = NAME_LOADERS | {alias for alias in aliases if alias}
    return [node for node in nodes if isinstance(node, ast.Call) and _last_name(node.func) in loaders]


def _literal_name(call: ast.Call, package: str) -> str | None:
    """Give the full name that a call of a loader imports, or None if only running it would tell."""
    match [*call.args, *(keyword.value for keyword in call.keywords)]:
        case [ast.Constant(value=str(name)), *_] if not name.startswith("."):
            return name
        case [ast.Constant(value=str(name)), ast.Constant(value=str(anchor))]:
            return anchor + name
        case [ast.Constant(value=str(name)), _] if package:
            return package + name
    return None


def _loads_by_path(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(value=owner, attr="path"):
            return _last_name(owner).endswith("sys")
        case ast.Call(func=function):
            return _last_name(function) in _PATH_LOADERS
    return False


def _last_name(node: ast.AST) -> str:
    """Give ``c`` for the expression ``c`` or ``a.b.c``, and nothing for any other."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return ""
