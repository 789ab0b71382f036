"""Numba's pipeline without the work that our kernels never use.

Numba optimises each function and makes machine code of it, and then does both again in every
caller. We take only the IR of an entry point, and emit that ourselves.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Optimised(JITCodeLibrary):
    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Unoptimised(_Optimised):
    def _optimize_final_module(self) -> None:
        pass

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class EntryCompiler(Compiler):
    library = _Optimised

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        # Python never calls the executable, so any distinct built-in method serves as its key.
        context = self.state.targetctx.subtarget(get_executable=lambda *_: [].append)
        self.state.targetctx, self.state.library = context, self.library(context.codegen(), "ours")


class InnerCompiler(EntryCompiler):
    library = _Unoptimised
