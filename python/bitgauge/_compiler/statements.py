"""Lowers statements by running them on IR values. Branches become selects, loops unroll and calls inline."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from bitgauge._compiler.calls import call_known, is_known
from bitgauge._compiler.expressions import Expressions, Unusable
from bitgauge._compiler.function import Elementwise
from bitgauge._compiler.source import Source, parameters_of, source_of
from bitgauge._elementwise import Builder, Function

_MAX_STEPS = 20_000
_MAX_DEPTH = 32


@dataclass
class _Effort:
    """Shared by every call within one function, so that no loop or recursion can hang the compiler."""

    steps: int = 0
    depth: int = 0
    sources: dict[FunctionType, Source] = field(default_factory=dict)


@dataclass(frozen=True)
class _Return:
    """Statements that may return. `value` gives the result, from that of the statements after them."""

    certain: bool
    value: Callable[[Any], Any]


def _first_of(returns: list[_Return]) -> _Return | None:
    def value(later: Any) -> Any:
        for each in reversed(returns):
            later = each.value(later)
        return later

    return _Return(returns[-1].certain, value) if returns else None


class _Frame(Expressions):
    def __init__(self, builder: Builder, source: Source, variables: dict[str, Any], effort: _Effort) -> None:
        super().__init__(builder, source, variables)
        self.effort = effort

    def run(self) -> Any:
        definition = self.source.definition
        if isinstance(definition, ast.AsyncFunctionDef):
            raise self.source.unsupported(definition)
        if definition.args.vararg or definition.args.kwarg:
            raise self.source.unsupported(definition, "a parameter with `*` or `**`")
        if isinstance(definition, ast.Lambda):
            return self.evaluate(definition.body)
        returned = self._block(definition.body)
        if returned is None or not returned.certain:
            problem = "the function can end without a `return`; finish it with one, or with an `else`"
            raise self.source.error(definition.body[-1], problem)
        return returned.value(None)

    def _spend(self, node: ast.AST) -> None:
        self.effort.steps += 1
        if self.effort.steps > _MAX_STEPS:
            raise self.source.error(node, f"loops and calls may unroll to at most {_MAX_STEPS} statements")

    def _block(self, statements: list[ast.stmt]) -> _Return | None:
        returns = []
        for statement in statements:
            if returned := self._statement(statement):
                returns.append(returned)
                if returned.certain:
                    break
        return _first_of(returns)

    def _statement(self, node: ast.stmt) -> _Return | None:
        self._spend(node)
        match node:
            case ast.Return(None):
                raise self.source.unsupported(node, "`return` without a value")
            case ast.Return(ast.expr() as value):
                result = self.evaluate(value)
                return _Return(True, lambda _: result)
            case ast.If():
                return self._branch(node)
            case ast.For():
                return self._loop(node)
            case ast.Assign(targets, value):
                result = self.evaluate(value)
                for each in targets:
                    self._assign(each, result)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self.evaluate(value))
            case ast.AugAssign(target, sign, value):
                self._assign(target, self.arithmetic(node, sign, self.evaluate(target), self.evaluate(value)))
            case ast.Pass() | ast.AnnAssign() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self.evaluate(value)  # To name what is in it, such as `print` or `yield`.
                raise self.source.unsupported(node)
            case _:
                raise self.source.unsupported(node)
        return None

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
        elif not isinstance(target, ast.Tuple):
            raise self.source.unsupported(target, f"assigning to `{ast.unparse(target)}`")
        elif isinstance(value, tuple | list) and len(value) == len(target.elts):
            for each, item in zip(target.elts, value, strict=True):
                self._assign(each, item)
        else:
            raise self.source.error(target, f"a tuple of {len(target.elts)} values is needed here")

    def _branch(self, node: ast.If) -> _Return | None:
        test = self.condition(node.test, self.evaluate(node.test))
        if test.constant is not None:
            return self._block(node.body if test.constant else node.orelse)
        before = self.variables
        self.variables = dict(before)
        first = self._block(node.body)
        when_true, self.variables = self.variables, before
        second = self._block(node.orelse)
        when_false = self.variables

        # The variables of a side that always returns are of no further use.
        if second and second.certain:
            self.variables = when_true
        elif not (first and first.certain):
            self.variables = {}
            for name in when_true | when_false:
                missing = Unusable(f"`{name}` is not assigned in every branch before this")
                self.variables[name] = self.choose(
                    node, test, when_true.get(name, missing), when_false.get(name, missing)
                )

        def value(later: Any) -> Any:
            sides = [side.value(later) if side else later for side in (first, second)]
            return self.usable(node, self.choose(node, test, *sides))

        certain = bool(first and first.certain and second and second.certain)
        return _Return(certain, value) if first or second else None

    def _loop(self, node: ast.For) -> _Return | None:
        items = self.evaluate(node.iter)
        if not isinstance(items, range | tuple | list):
            raise self.source.unsupported(node, "a `for` loop over anything but a constant range or a tuple")
        if node.orelse:
            raise self.source.unsupported(node, "a `for` loop with `else`")
        returns = []
        for item in items:
            self._assign(node.target, item)
            if returned := self._block(node.body):
                returns.append(returned)
                if returned.certain:
                    break
        return _first_of(returns)

    def call(self, node: ast.Call) -> Any:
        callee = self.evaluate(node.func)
        if not (is_known(callee) or isinstance(callee, FunctionType | Elementwise)):
            raise self.source.unsupported(node, f"calling `{ast.unparse(node.func)}`")
        if any(keyword.arg is None for keyword in node.keywords):
            raise self.source.unsupported(node, "unpacking with `**`")
        arguments = [self.evaluate(argument) for argument in node.args]
        if is_known(callee):
            return call_known(self, node, callee, arguments)
        keywords = {str(keyword.arg): self.evaluate(keyword.value) for keyword in node.keywords}
        if isinstance(callee, Elementwise) and callee._python is None:
            return self._call_compiled(node, callee, arguments, keywords)
        return self._inline(node, getattr(callee, "_python", callee), arguments, keywords)

    def _call_compiled(
        self, node: ast.Call, callee: Elementwise, arguments: list[Any], keywords: dict[str, Any]
    ) -> Any:
        try:
            bound = callee._bind(tuple(arguments), keywords)
        except TypeError as error:
            raise self.source.error(node, str(error)) from None
        results = self.builder.call(callee._lowered(), [self.number(node, each) for each in bound])
        return tuple(results) if callee._returns_tuple else results[0]

    def _inline(
        self, node: ast.Call, callee: FunctionType, arguments: list[Any], keywords: dict[str, Any]
    ) -> Any:
        try:
            bound = inspect.signature(callee, follow_wrapped=False).bind(*arguments, **keywords)
        except TypeError as error:
            raise self.source.error(node, f"calling `{ast.unparse(node.func)}`: {error}") from None
        bound.apply_defaults()
        self._spend(node)
        if self.effort.depth == _MAX_DEPTH:
            problem = f"calls may nest {_MAX_DEPTH} deep; recursion must end on a constant condition"
            raise self.source.error(node, problem)
        self.effort.depth += 1
        try:
            if callee not in self.effort.sources:
                self.effort.sources[callee] = source_of(callee)
            return _Frame(self.builder, self.effort.sources[callee], bound.arguments, self.effort).run()
        except ValueError as error:
            if self.effort.depth > 1:
                raise
            # The user's own line matters most when the refusal lies inside a library.
            raise type(error)(f"{error}\n{self.source.message(node, 'called from here')}") from None
        finally:
            self.effort.depth -= 1


def lower(function: FunctionType) -> tuple[Function, bool]:
    """The IR of `function`, and whether it returns a tuple."""
    source = source_of(function)
    names = parameters_of(source.definition)
    builder = Builder(function.__code__.co_name, names)
    frame = _Frame(builder, source, {name: builder.argument(k) for k, name in enumerate(names)}, _Effort())
    try:
        returned = frame.run()
    except RecursionError:
        raise source.error(source.definition, "the function is nested too deeply to compile") from None
    results = returned if isinstance(returned, tuple) else (returned,)
    body = source.definition.body
    last = body[-1] if isinstance(body, list) else body
    values = [frame.number(last, frame.usable(last, result)) for result in results]
    return builder.finish(values), isinstance(returned, tuple)
