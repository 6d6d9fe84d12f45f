"""A Numba pipeline that asks LLVM for small code, with no loop unrolled or vectorised.

Where loops are short, or work on lanes already, the code is as fast and compiles in half the time.
"""

from typing import Any

from numba.core import compiler, compiler_machinery, ir, types, untyped_passes
from numba.extending import intrinsic


@intrinsic  # type: ignore[untyped-decorator]
def _mark(_: Any) -> Any:
    def build(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.none(), build


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _CallMark(compiler_machinery.FunctionPass):  # type: ignore[misc]
    _name = "bayesavg_small_code"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        block = state.func_ir.blocks[min(state.func_ir.blocks)]
        mark, marked = (block.scope.redefine(name, block.loc) for name in ("$mark", "$marked"))
        call = ir.Expr.call(mark, (), (), block.loc)
        block.insert_before_terminator(
            ir.Assign(ir.Global("_mark", _mark, block.loc), mark, block.loc)
        )
        block.insert_before_terminator(ir.Assign(call, marked, block.loc))
        return True


class SmallCode(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_CallMark, untyped_passes.FixupArgs)
        passes.finalize()
        return [passes]
