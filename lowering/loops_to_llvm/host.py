"""Emitters for the `host` dialect, which calls the runtime through its table of functions.

`runtime/c/abi.h` gives the layout of the table and of the `%call` record.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import host
from ...dialects.locations import nodes_of
from ...dialects.sym.ops import escape_message
from ...processors import Processor
from ...runtime.abi import TABLE
from ...runtime.layout import Call
from .writer import Writer, emits, global_name

# The runtime knows the cause, and reports that instead.
_DEVICE_FAILED = "the GPU failed"


def constants_of(function: func.FuncOp) -> list[tuple[Attribute, int]]:
    """The distinct constants of a function and their sizes, in the order of its constant table."""
    ops = (op for op in function.walk() if isinstance(op, host.ConstantOp))
    return list(dict.fromkeys((op.value, op.bytes.value.data) for op in ops))


def launches_of(function: func.FuncOp) -> list[host.AnyLaunchOp]:
    """The runtime knows each by its place in this list."""
    return [op for op in function.walk() if isinstance(op, host.AnyLaunchOp)]


def calls_of(function: func.FuncOp) -> list[host.CallOp]:
    """The same for the calls of libraries."""
    return [op for op in function.walk() if isinstance(op, host.CallOp)]


class HostWriter(Writer):
    def __init__(self, function: func.FuncOp, name: str, processor: Processor) -> None:
        super().__init__(name, processor, {})
        self.launches = {op: number for number, op in enumerate(launches_of(function))}
        self.calls = {op: number for number, op in enumerate(calls_of(function))}
        self.constants = {constant: n for n, constant in enumerate(constants_of(function))}
        # A launch's operands are its arguments and its tasks, which leaves a word for its counter.
        words = max((len(op.operands) for op in function.walk()), default=0)
        words = max([words, *(len(call.results) for call in self.calls)])
        self.allocas.append(f"  %words = alloca [{words} x i64]")

    def field(self, name: str) -> str:
        offset = getattr(Call, name).offset
        address = self.let(f"getelementptr i8, ptr %call, i64 {offset}")
        return self.let(f"load ptr, ptr {address}")

    def service(self, name: str, *arguments: str) -> str:
        """Call one of the table's functions."""
        entry = self.word(self.field("table"), list(TABLE).index(name))
        callee = self.let(f"load ptr, ptr {entry}")
        return self.let(f"call {TABLE[name]} {callee}({', '.join(['ptr %call', *arguments])})")

    def pack(self, values: Sequence[SSAValue], array: str = "%words") -> str:
        for position, value in enumerate(values):
            self.do(f"store {self.typed(value)}, ptr {self.word(array, position)}")
        return f"ptr {array}"

    def fail_unless(self, condition: str, message: str, values: Sequence[SSAValue] = ()) -> None:
        failed = self.fresh("failed")
        passed = self.fresh("passed")
        self.do(f"br i1 {condition}, label %{passed}, label %{failed}")
        self.start(failed)
        text = self.string(message)
        status = self.service("fail", f"ptr {text}", self.pack(values), f"i64 {len(values)}")
        self.do(f"ret i64 {status}")
        self.start(passed)


@emits("host.constant")
def constant(w: HostWriter, op: host.ConstantOp) -> str:
    entry = w.word(w.field("constants"), w.constants[op.value, op.bytes.value.data])
    return w.let(f"load ptr, ptr {entry}")


@emits("host.arena", "host.allocate", "host.extend", "host.update")
def allocate(w: HostWriter, op: Operation) -> str:
    memory = w.service(op.name.removeprefix("host."), w.typed(*op.operands))
    names = nodes_of(op)
    user = f"node '{escape_message(names[-1])}'" if names else "the model"
    message = f"{user} needs {{}} bytes of memory, which are not available"
    w.fail_unless(w.let(f"icmp ne ptr {memory}, null"), message, op.operands[-1:])
    return memory


@emits("host.poll")
def poll(w: HostWriter, op: Operation) -> None:
    names = nodes_of(op)
    place = f"in node '{escape_message(names[-1])}'" if names else ""
    w.fail_unless(w.let(f"icmp eq i64 {w.service('poll')}, 0"), place)


@emits("host.draw")
def draw(w: HostWriter, op: Operation) -> str:
    is_repeatable = w.let(f"zext {w.typed(*op.operands)} to i64")
    return w.service("draw", f"i64 {is_repeatable}")


@emits("host.release")
def release(w: HostWriter, op: Operation) -> None:
    w.service("release", w.typed(*op.operands))


@emits("host.offset")
def offset(w: HostWriter, op: Operation) -> str:
    return w.let(f"getelementptr i8, {w.typed(*op.operands)}")


@emits("host.check")
def check(w: HostWriter, op: host.CheckOp) -> None:
    w.fail_unless(w[op.condition], op.message.data, op.values)


@emits("host.launch")
def launch(w: HostWriter, op: host.LaunchOp) -> None:
    kernel = global_name(op.kernel.data)
    w.globals[kernel] = f"declare i64 {kernel}(ptr, i64, ptr)"
    arguments = w.pack(op.arguments), w.typed(op.tasks), f"i64 {w.launches[op]}"
    status = w.service("launch", f"ptr {kernel}", *arguments)
    for number, message in enumerate(op.errors, 1):
        w.fail_unless(w.let(f"icmp ne i64 {status}, {number}"), message.data)


@emits("host.enqueue")
def enqueue(w: HostWriter, op: host.EnqueueOp) -> None:
    status = w.service("enqueue", w.pack(op.arguments), w.typed(op.tasks), f"i64 {w.launches[op]}")
    w.fail_unless(w.let(f"icmp eq i64 {status}, 0"), _DEVICE_FAILED)


@emits("host.download")
def download(w: HostWriter, op: Operation) -> str:
    memory = w.service("download", w.typed(*op.operands))
    w.fail_unless(w.let(f"icmp ne ptr {memory}, null"), _DEVICE_FAILED)
    return memory


@emits("host.upload")
def upload(w: HostWriter, op: Operation) -> None:
    status = w.service("upload", w.typed(*op.operands))
    w.fail_unless(w.let(f"icmp eq i64 {status}, 0"), _DEVICE_FAILED)


@emits("host.call")
def call(w: HostWriter, op: host.CallOp) -> None:
    """The results come back in the words that held the arguments."""
    status = w.service("call", w.pack(op.arguments), f"i64 {w.calls[op]}")
    w.fail_unless(w.let(f"icmp eq i64 {status}, 0"), "a library failed")
    for position, result in enumerate(op.results):
        type = "ptr" if position < len(op.results) // 2 else "i64"
        w.names[result] = w.let(f"load {type}, ptr {w.word('%words', position)}")


@emits("func.return")
def function_return(w: HostWriter, op: Operation) -> None:
    w.pack(op.operands, "%results")
    w.do("ret i64 0")
