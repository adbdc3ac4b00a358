"""Finds the syntax tree of a Python function, and words what is refused in it."""

import ast
import functools
import inspect
import os
from dataclasses import dataclass
from types import CodeType, FunctionType

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_CONSTRUCTS: dict[type[ast.AST], str] = {
    ast.Assert: "`assert`",
    ast.AsyncFunctionDef: "an `async` function",
    ast.Break: "`break`",
    ast.Continue: "`continue`",
    ast.Dict: "a dict",
    ast.Expr: "an expression whose value is unused",
    ast.FunctionDef: "a nested function",
    ast.GeneratorExp: "a generator expression",
    ast.JoinedStr: "an f-string",
    ast.Lambda: "a nested `lambda`",
    ast.List: "a list",
    ast.ListComp: "a list comprehension",
    ast.NamedExpr: "`:=`",
    ast.Slice: "a slice",
    ast.Starred: "unpacking with `*`",
    ast.While: "a `while` loop",
}


@dataclass(frozen=True)
class Source:
    function: FunctionType
    definition: Definition
    lines: list[str]

    def message(self, node: ast.AST, problem: str) -> str:
        number = getattr(node, "lineno", self.definition.lineno)
        code = self.function.__code__
        line = "".join(c if c.isprintable() else "?" for c in self.lines[number - 1].strip())
        return f"{code.co_filename}, line {number}, in {code.co_name}: {problem}\n    {line}"

    def error(self, node: ast.AST, problem: str) -> ValueError:
        return ValueError(self.message(node, problem))

    def unsupported(self, node: ast.AST, construct: str = "") -> ValueError:
        if not construct:
            keyword = isinstance(node, ast.stmt)
            text = type(node).__name__.lower() if keyword else ast.unparse(node)
            construct = _CONSTRUCTS.get(type(node), f"`{text}`")
        return self.error(node, f"{construct} is not supported in an elementwise function")


def parameters_of(definition: Definition) -> list[str]:
    listed = definition.args
    return [parameter.arg for parameter in (*listed.posonlyargs, *listed.args, *listed.kwonlyargs)]


@functools.lru_cache(maxsize=8)
def _definitions(text: str) -> dict[tuple[str, int], list[Definition]]:
    """Every function in a file, by the name and the first line that its code object has."""
    found: dict[tuple[str, int], list[Definition]] = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            found.setdefault((node.name, first.lineno), []).append(node)
    return found


def _holds(definition: Definition, code: CodeType) -> bool:
    """Whether the instructions of `code` come from within this lambda."""
    start, end = (
        (definition.lineno, definition.col_offset),
        (definition.end_lineno, definition.end_col_offset),
    )
    spans = [((line, left), (last, right)) for line, last, left, right in code.co_positions() if right]
    return bool(spans) and all(start <= first and last <= end for first, last in spans)


def source_of(function: FunctionType) -> Source:
    code = function.__code__
    where = f"{code.co_filename}, line {code.co_firstlineno}, in {code.co_name}"
    try:
        lines = inspect.findsource(code)[0]
        candidates = _definitions("".join(lines)).get((code.co_name, code.co_firstlineno), [])
    except (OSError, SyntaxError):
        if not os.path.isfile(code.co_filename):
            problem = "Python kept no source for this function; define it in a file or a notebook"
            raise ValueError(f"{where}: {problem}") from None
        candidates = []
    parameters = list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    candidates = [each for each in candidates if parameters_of(each) == parameters]
    if len(candidates) > 1:
        candidates = [each for each in candidates if _holds(each, code)]
        if not candidates:
            raise ValueError(f"{where}: cannot tell the lambdas on this line apart; give each its own line")
    if not candidates:
        raise ValueError(f"{where}: the file has changed since this function was defined; import it again")
    # Of lambdas within each other, the innermost comes last.
    return Source(function, candidates[-1], lines)
