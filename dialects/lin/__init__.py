"""The `lin` dialect: tensors defined element by element, or by sequential routines."""

from xdsl.ir import Dialect

from . import attention, concat, float_ops, ops, routines, winograd

Lin = Dialect(
    "lin",
    [
        *(ops.GenericOp, concat.ConcatOp, ops.ReduceOp, ops.YieldOp, ops.ReadOp, ops.WriteOp),
        *(
            attention.AttendOp,
            attention.WeighOp,
            winograd.WinogradOp,
            winograd.FilterOp,
            winograd.GuardOp,
        ),
        *(ops.IndexOp, ops.AssertOp),
        *(float_ops.RoundOp, float_ops.LogisticOp, float_ops.DropTurnsOp, float_ops.RemainderOp),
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
