"""A Numba pipeline whose scalar arithmetic gives up wherever Python's could differ.

Machine integers wrap, and `math` and division give infinities where Python raises. Such an
operation raises here, and the caller then puts the whole call to Python.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils, compiler, lowering, typed_passes, utils
from numba.core.compiler_machinery import register_pass
from numba.core.unsafe.eh import exception_check

EXACT = 2.0**53  # below this an integer is the same as a Python int, an int64 and a float
WORD = 64.0
DIVISIONS = (operator.truediv, operator.floordiv, operator.mod, divmod)
POWERS = (operator.pow, pow)
SHIFTS = (operator.lshift, operator.rshift)
GROWING = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul"}
PLAIN = {
    in_place: utils.BINOPS_TO_OPERATORS[symbol.removesuffix("=")]
    for symbol, in_place in utils.INPLACE_BINOPS_TO_OPERATORS.items()
}
REAL = (types.Integer, types.Float, types.Boolean)


class _CheckedLower(lowering.Lower):
    def lower_expr(self, resty: Any, expr: Any) -> Any:
        function, arguments = self._operation(expr)
        kinds = [self.typeof(argument.name) for argument in arguments]
        if function is None or not all(isinstance(kind, REAL) for kind in kinds):
            return super().lower_expr(resty, expr)
        operands = [
            self._real(self.loadvar(argument.name), kind)
            for argument, kind in zip(arguments, kinds, strict=True)
        ]
        is_whole = isinstance(self.fndesc.calltypes[expr].return_type, types.Integer)
        if len(operands) == 2:
            self._check_pair(function, kinds, *operands, is_whole=is_whole)
        for operand, kind in zip(operands, kinds, strict=True):
            if is_whole and isinstance(kind, types.Float):  # int, round, math.floor
                self._require_below(operand, EXACT)
            elif function in (min, max):  # Python's answer depends on where a NaN stands
                self._require(self.builder.fcmp_ordered("==", operand, operand))
        result = super().lower_expr(resty, expr)
        if function is exception_check:  # what raised may be one of these checks
            self._require(self.builder.not_(result))
        is_strict = function in POWERS or getattr(function, "__module__", None) == "math"
        if is_strict and isinstance(resty, types.Float):
            self._require_below(self._real(result, resty), math.inf)
        return result

    def _operation(self, expr: Any) -> tuple[Any, list[Any]]:
        if expr.op in ("binop", "inplace_binop"):
            return PLAIN.get(expr.fn, expr.fn), [expr.lhs, expr.rhs]
        if expr.op == "call" and isinstance(kind := self.typeof(expr.func.name), types.Function):
            key = kind.typing_key
            if getattr(key, "__name__", "") == exception_check.__name__:
                return exception_check, []
            if getattr(key, "__module__", None) in ("builtins", "math", "_operator"):
                return key, list(expr.args)
        return None, []

    def _check_pair(
        self, function: Any, kinds: list[Any], left: Any, right: Any, *, is_whole: bool
    ) -> None:
        builder, number = self.builder, left.type
        if function in DIVISIONS:
            self._require(builder.fcmp_unordered("!=", right, number(0)))
        if not is_whole:
            return
        if function in GROWING:
            # NumPy adds two truths to a truth, and Python to 2.
            are_truths = all(isinstance(kind, types.Boolean) for kind in kinds)
            exact = getattr(builder, GROWING[function])(left, right)
            self._require_below(exact, 2.0 if are_truths else EXACT)
        if function in (*POWERS, *SHIFTS):
            self._require(builder.fcmp_ordered(">=", right, number(0)))
        if function in POWERS:
            self._require_below(self._intrinsic("pow", left, right), EXACT)
        if function in SHIFTS:
            self._require_below(right, WORD)
        if function is operator.lshift:
            self._require_below(builder.fmul(left, self._intrinsic("exp2", right)), EXACT)

    def _real(self, value: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, value, kind, types.float64)

    def _intrinsic(self, name: str, *operands: Any) -> Any:
        signature = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.module, signature, f"llvm.{name}.f64")
        return self.builder.call(function, operands)

    def _require_below(self, value: Any, limit: float) -> None:
        size = self._intrinsic("fabs", value)
        self._require(self.builder.fcmp_ordered("<", size, value.type(limit)))

    def _require(self, condition: Any) -> None:
        with cgutils.if_unlikely(self.builder, self.builder.not_(condition)):
            # Straight out of the function, past any `except` of the user's.
            self.call_conv.set_static_user_exc(self.builder, ArithmeticError)
            self.builder.ret(callconv.RETCODE_USEREXC)


@register_pass(mutates_CFG=True, analysis_only=False)
class _CheckedLowering(typed_passes.NativeLowering):
    _name = "checked_lowering"
    lowering_class = _CheckedLower


class CheckedCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_CheckedLowering if each is typed_passes.NativeLowering else each, description)
            for each, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
