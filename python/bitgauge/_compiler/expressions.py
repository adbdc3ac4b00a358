"""Lowers expressions. One evaluates to an IR value, a tuple, or a Python object known while compiling."""

import ast
import builtins
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bitgauge._compiler.callee import UndecidedError, is_number
from bitgauge._compiler.source import Source
from bitgauge._elementwise import Builder, Value

_ARITHMETIC: dict[type[ast.operator], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "modulo",
    ast.Pow: "power",
}
_LOGIC: dict[type[ast.operator], str] = {ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "not_equal"}
_COMPARISONS: dict[type[ast.cmpop], str] = {
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
# For an option or a captured setting, as in `if mode == "tanh"` and `if limit is None`.
_SETTING_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


@dataclass(frozen=True)
class Unusable:
    """What a variable holds after branches that disagree about it. Only reading it is an error."""

    reason: str


@dataclass(frozen=True)
class OfTensor:
    """Stands for `x.dtype` or `x.device`. Neither changes what is computed."""


def _is_setting(value: object) -> bool:
    return value is None or isinstance(value, str)


def _holds_settings(value: object) -> bool:
    return isinstance(value, tuple | list | set | frozenset | dict) and all(map(_is_setting, value))


def _is_condition(value: object) -> bool:
    return isinstance(value, Value) and value.is_condition


class Expressions:
    """The expressions of one call of one function."""

    def __init__(self, builder: Builder, source: Source, variables: dict[str, Any]) -> None:
        self.builder = builder
        self.source = source
        self.variables = variables

    def call(self, node: ast.Call) -> Any:
        raise NotImplementedError

    def meet_option(self) -> None:
        """Notes that a value which is not known yet has been used as only an option can be."""
        raise NotImplementedError

    def apply(self, node: ast.AST, name: str, *operands: Any) -> Value:
        values = [self.number(node, operand) for operand in operands]
        try:
            return self.builder.apply(name, values)
        except ValueError as error:
            raise self.source.error(node, str(error).partition(": ")[2]) from None

    def capture(self, value: Any) -> Any:
        if not is_number(value):
            return value
        try:
            return self.builder.constant(float(value))
        except OverflowError:
            return self.builder.constant(math.inf if value > 0 else -math.inf)

    def number(self, node: ast.AST, value: Any) -> Value:
        value = self.capture(value)
        if isinstance(value, Value):
            return value
        advice = "; pass it as an argument" if hasattr(value, "shape") else ""
        raise self.source.error(node, f"a number is needed here, not {type(value).__name__}{advice}")

    def whole(self, node: ast.AST, value: Any, purpose: str) -> int:
        known = self.number(node, value).constant
        if known is None or not known.is_integer():
            raise self.source.error(node, f"{purpose} must be a constant whole number")
        return int(known)

    def condition(self, node: ast.AST, value: Any) -> Value:
        return self.number(node, bool(value) if _is_setting(value) else value)

    def choose(self, node: ast.AST, condition: Value, first: Any, second: Any) -> Any:
        """A select, of numbers or of tuples."""
        first, second = self.capture(first), self.capture(second)
        if first is second or isinstance(first, Unusable):
            return first
        if isinstance(second, Unusable):
            return second
        if isinstance(first, Value) and isinstance(second, Value):
            return self.apply(node, "select", condition, first, second)
        if isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
            return tuple(self.choose(node, condition, a, b) for a, b in zip(first, second, strict=True))
        return Unusable("the branches must all give numbers, or all give tuples of one length")

    def usable(self, node: ast.AST, value: Any) -> Any:
        if isinstance(value, Unusable):
            raise self.source.error(node, value.reason)
        return value

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return self.capture(value)
            case ast.Name():
                return self.capture(self.usable(node, self._look_up(node)))
            case ast.Tuple(items):
                return tuple(self.evaluate(item) for item in items)
            case ast.BinOp(left, sign, right):
                return self.arithmetic(node, sign, self.evaluate(left), self.evaluate(right))
            case ast.UnaryOp(ast.USub(), operand):
                return self.apply(node, "negate", self.evaluate(operand))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.number(node, self.evaluate(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return self.apply(node, "not", self.condition(node, self.evaluate(operand)))
            case ast.UnaryOp(ast.Invert(), operand) if _is_condition(value := self.evaluate(operand)):
                return self.apply(node, "not", value)
            case ast.Compare():
                return self._compare(node)
            case ast.BoolOp(kind, operands):
                return self._short_circuit(node, isinstance(kind, ast.Or), operands)
            case ast.IfExp(test, body, otherwise):
                condition = self.condition(test, self.evaluate(test))
                if condition.constant is not None:
                    return self.evaluate(body if condition.constant else otherwise)
                return self.usable(
                    node, self.choose(node, condition, self.evaluate(body), self.evaluate(otherwise))
                )
            case ast.Attribute():
                return self.attribute(node, self.evaluate(node.value))
            case ast.Subscript():
                return self.capture(self.usable(node, self._item(node)))
            case ast.Call():
                return self.call(node)
        raise self.source.unsupported(node)

    def arithmetic(self, node: ast.AST, sign: ast.operator, left: Any, right: Any) -> Value:
        if type(sign) in _LOGIC and _is_condition(left) and _is_condition(right):
            return self.apply(node, _LOGIC[type(sign)], left, right)
        if type(sign) not in _ARITHMETIC:
            raise self.source.unsupported(node, f"the operator in `{ast.unparse(node)}`")
        return self.apply(node, _ARITHMETIC[type(sign)], left, right)

    def _look_up(self, node: ast.Name) -> Any:
        function, name = self.source.function, node.id
        code = function.__code__
        if name in self.variables:
            return self.variables[name]
        if name in code.co_varnames + code.co_cellvars:
            raise self.source.error(node, f"`{name}` is read before it is assigned")
        try:
            if name in code.co_freevars:
                return (function.__closure__ or ())[code.co_freevars.index(name)].cell_contents
            return function.__globals__[name] if name in function.__globals__ else vars(builtins)[name]
        except (KeyError, ValueError):
            raise UndecidedError(self.source.message(node, f"`{name}` is not defined")) from None

    def attribute(self, node: ast.Attribute, owner: Any) -> Any:
        if isinstance(owner, Value):
            if node.attr in ("dtype", "device"):
                return OfTensor()
            raise self.source.unsupported(node, f"`{ast.unparse(node)}`, an attribute of a number,")
        if not hasattr(owner, node.attr):
            raise self.source.error(node, f"`{ast.unparse(node)}` does not exist")
        return self.capture(getattr(owner, node.attr))

    def _item(self, node: ast.Subscript) -> Any:
        container, key = self.evaluate(node.value), self.evaluate(node.slice)
        is_array = type(container).__module__ == "numpy"
        if not (is_array or isinstance(container, tuple | list | dict)):
            raise self.source.unsupported(node, f"the subscript `{ast.unparse(node)}`")
        if isinstance(key, Value) and isinstance(container, dict) and _holds_settings(container):
            self.meet_option()
        try:
            return container[key if _is_setting(key) else self.whole(node, key, "an index")]
        except (LookupError, TypeError):
            raise self.source.error(node, f"`{ast.unparse(node)}` does not exist") from None

    def _compare(self, node: ast.Compare) -> Value:
        holds = self.builder.constant(1)
        left = self.evaluate(node.left)
        for sign, operand in zip(node.ops, node.comparators, strict=True):
            if isinstance(operand, ast.List | ast.Set):
                right: Any = tuple(map(self.evaluate, operand.elts))
            else:
                right = self.evaluate(operand)
            if self._compares_settings(sign, left, right):
                step = _SETTING_COMPARISONS[type(sign)](left, right)
            elif isinstance(sign, ast.Is | ast.IsNot) and isinstance(left, Value) and _is_condition(right):
                step = self.apply(node, "equal" if isinstance(sign, ast.Is) else "not_equal", left, right)
            elif type(sign) in _COMPARISONS:
                step = self.apply(node, _COMPARISONS[type(sign)], left, right)
            else:
                raise self.source.unsupported(node, f"the comparison `{ast.unparse(node)}`")
            holds, left = self.apply(node, "and", holds, step), right
        return holds

    def _compares_settings(self, sign: ast.cmpop, left: Any, right: Any) -> bool:
        if isinstance(sign, ast.In | ast.NotIn):
            found = _holds_settings(right)
        else:
            found = type(sign) in _SETTING_COMPARISONS and (_is_setting(left) or _is_setting(right))
        if found and any(isinstance(each, Value) and each.constant is None for each in (left, right)):
            self.meet_option()
        return found

    def _short_circuit(self, node: ast.expr, stops_at: bool, operands: list[ast.expr]) -> Any:
        """As in Python, the value is that of the operand which decides."""
        first = self.evaluate(operands[0])
        if len(operands) == 1:
            return first
        truth = self.condition(operands[0], first)
        if truth.constant is not None and bool(truth.constant) == stops_at:
            return first
        rest = self._short_circuit(node, stops_at, operands[1:])
        if truth.constant is not None:
            return rest
        return self.apply(node, "select", truth, *((first, rest) if stops_at else (rest, first)))
