"""The `lin` dialect: tensors defined element by element, or by sequential routines."""

from xdsl.ir import Dialect

from . import attention, concat, float_ops, ops, routines, update, winograd

Lin = Dialect(
    "lin",
    [
        ops.GenericOp,
        ops.ReduceOp,
        ops.YieldOp,
        ops.ReadOp,
        ops.WriteOp,
        ops.IndexOp,
        ops.AssertOp,
        concat.ConcatOp,
        update.UpdateOp,
        float_ops.RoundOp,
        float_ops.LogisticOp,
        float_ops.DropTurnsOp,
        float_ops.BalancedOp,
        float_ops.RemainderOp,
        attention.AttendOp,
        attention.WeighOp,
        winograd.WinogradOp,
        winograd.FilterOp,
        winograd.GuardOp,
        routines.RoutineOp,
        routines.ForOp,
        routines.ExitOp,
        routines.VariableOp,
        routines.LoadOp,
    ],
    [ops.LoopsAttr],
)
