"""The `lin` dialect: tensors defined element by element, or by sequential routines."""

from xdsl.ir import Dialect

from . import attention, ops, routines, winograd

Lin = Dialect(
    "lin",
    [
        *(ops.GenericOp, ops.ConcatOp, ops.ReduceOp, ops.YieldOp, ops.ReadOp, ops.WriteOp),
        *(attention.AttendOp, attention.WeighOp, winograd.WinogradOp),
        *(ops.IndexOp, ops.AssertOp, ops.RoundOp, ops.LogisticOp, ops.RemainderOp),
        *(
            routines.RoutineOp,
            routines.ForOp,
            routines.ExitOp,
            routines.VariableOp,
            routines.LoadOp,
        ),
    ],
    [ops.LoopsAttr],
)
