"""Seeded changes to IR: some keep its meaning, and others change its text at random."""

import re

from stepwell.dialects.lin.ops import ScheduledOp
from stepwell.dialects.lin.schedules import format_value
from stepwell.dialects.loop import PREDICATES
from stepwell.dialects.rewriting import insert_after
from stepwell.dialects.sym.ops import BindsSymbols
from stepwell.dialects.traits import is_commutative
from stepwell.driver.pass_manager import run_pipeline
from stepwell.passes.cleanup.effects import is_repeatable
from xdsl.dialects.builtin import StringAttr

COMMUTATIVE_NODES = ("Add", "Mul", "Max", "Min", "Sum", "Mean", "And", "Or", "Xor", "Equal")
SYMMETRIC_RELATIONS = {"eq", "ne", "oeq", "one", "ueq", "une", "ord", "uno"}


def commutes(op):
    """Whether the first two operands may change places."""
    short_name = op.name.partition(".")[2]
    if short_name in PREDICATES:
        return PREDICATES[short_name][op.predicate.value.data] in SYMMETRIC_RELATIONS
    if short_name in COMMUTATIVE_NODES:
        return len(op.operands) > 1
    return is_commutative(op) or op.name in ("math.fma", "loop.dot")


def swap_operands(module, random, share=0.5):
    """Returns how many ops it has changed."""
    chosen = [op for op in module.walk() if commutes(op) and random.random() < share]
    for op in chosen:
        first, second, *others = op.operands
        op.operands = [second, first, *others]
    return len(chosen)


def set_attributes(module, random):
    for op in module.walk():
        if op is not module and random.random() < 0.2:
            op.attributes["acme.note"] = StringAttr(random.choice("ab"))


def repeat_ops(module, random):
    """Give one use of some values to a copy of their op, which may leave the op itself unused."""
    for op in list(module.walk()):
        if _may_be_repeated(op) and random.random() < 0.1:
            copy = insert_after(op, op.clone())
            for use in list(op.results[0].uses)[:1]:
                use.operation.operands[use.index] = copy.results[0]


def _may_be_repeated(op):
    is_scheduled = isinstance(op.parent_op(), ScheduledOp) and op.parent_op().schedule
    if op.name in ("lin.winograd", "lin.attend") or (op.regions and is_scheduled):
        return False  # a schedule takes just one of them
    binds_a_symbol = isinstance(op, BindsSymbols) and op.symbols_after()
    return op.results and not binds_a_symbol and is_repeatable(op)


def tidy(module, random):
    run_pipeline(module, ",".join(random.sample(["cse", "canonicalize", "dce"], 2)))


KEEPING_THE_MEANING = [swap_operands, set_attributes, repeat_ops, tidy]


def rename_loops(text, random):
    """Among them are names that passes give to other loops."""
    letters = dict(zip("ikj", random.sample(["i", "k", "j", "row", "x_"], 3), strict=True))
    shift = random.choice([0, 1, 7])
    loop = r"(?<![\w%])(?!i8|i16|i32|i64)(?<!: )(?<!to )(?<!\], )([ikj])(\d+)\b"
    return re.sub(loop, lambda name: f"{letters[name[1]]}{int(name[2]) + 10 * shift}", text)


# A word may become another of its group.
WORD_GROUPS = [
    ["f16", "bf16", "f32", "f64", "i8", "u8", "i16", "i32", "i64", "bool", "index"],
    ["add", "mul", "maximumf", "maxsi", "and"],
    ["addf", "subf", "mulf", "divf", "maximumf", "addi", "muli"],
    ["extsi", "extui", "trunci", "sitofp", "fptosi", "extf", "truncf", "bitcast", "index_cast"],
    ["true", "false", "none"],
    ["onnx", "linalg", "kernels", "loops"],
    ["register_tile", "vector", "winograd", "attention", "routine", "matrix", "threads"],
    ["Relu", "Softmax", "Add", "MatMul", "Gather", "Concat", "Conv", "Transpose", "MaxPool"],
]
WORDS = re.compile(r"(?<![\w%@#!-])(?:%\w+|-?\d+(?![\w.])|[A-Za-z]\w*)")
LOOP_NAME = re.compile(r"[ikjdnv]\d")


def other_words(word, text):
    if re.fullmatch(r"-?\d+", word):
        number = int(word)
        return [0, 1, -1, number + 1, number - 1, 2 * number, number // 2]
    if word.startswith("%"):
        return re.findall(r"%\w+", text)[-8:]
    others = [other for group in WORD_GROUPS if word in group for other in group]
    if LOOP_NAME.fullmatch(word) and word != "i8":
        others += [f"{word[0]}{number}" for number in range(3)]
        others += [f"({word} + 1)", f"(2*{word})", f"({word}/2)", "0"]
    return others


def change_a_word(text, random):
    """A size, an index, a type, an operand, an op, an attribute or a field of a schedule."""
    lines = text.splitlines(keepends=True)
    # Most decisions stand on lines that open a region, and most lines are scalar ops.
    weights = [4 if line.endswith("{\n") or "lin." in line else 1 for line in lines]
    while True:
        [number] = random.choices(range(len(lines)), weights)
        line = re.split(r"stepwell\.weights| loc\(", lines[number])[0]
        if not (words := list(WORDS.finditer(line))):
            continue
        word = random.choice(words)
        others = other_words(word[0], "".join(lines[:number]))
        if others := [str(other) for other in others if str(other) != word[0]]:
            lines[number] = (
                line[: word.start()] + random.choice(others) + lines[number][word.end() :]
            )
            return "".join(lines)


def change_a_size_everywhere(text, random):
    """Types and loops then agree with each other, but not with weights, indices or layouts."""
    size = random.choice(re.findall(r"(?<=[ \[])\d+(?=[,\]])", text))
    other = random.choice(other_words(size, text))
    return re.sub(rf"(?<=[ \[]){size}(?=[,\]])", str(other), text)


def change_a_type_everywhere(text, random):
    """Another element type, or another layout, for all tensors that share a type."""
    types = re.findall(r"!(?:sym\.tensor|kern\.buffer)<\[[^]]*\], \w+", text)
    old = random.choice(types)
    rank = old.count(",")
    halo = ", ".join(random.choice(["0:0", "1:1"]) for _ in range(rank))
    others = [f"{old.rpartition(' ')[0]} {name}" for name in ("f16", "f32", "i8", "i32", "bool")]
    others += [f"{old}, halo [{halo}]", f"{old}, block d{random.randrange(rank)} by 8"]
    others += [f"{old}, at d0", f"{old}, host"]
    return text.replace(old, random.choice(others))


def move_a_line(text, random):
    """Drop it, repeat it, or put it elsewhere."""
    lines = text.splitlines(keepends=True)
    number = random.choice([n for n, line in enumerate(lines) if not re.search(r"^ *}|{$", line)])
    line = lines[number] if random.random() < 0.2 else lines.pop(number)
    if random.random() < 0.6:
        lines.insert(max(number + random.randint(-4, 4), 1), line)
    return "".join(lines)


def change_a_list(text, random):
    """Drop its last item, repeat that, or reverse the list."""
    match = random.choice(list(re.finditer(r"(?<=[\[(])[^][()\n]+(?=[\])])", text)))
    items = match[0].split(", ")
    items = random.choice([items[:-1], [*items, items[-1]], items[::-1]])
    return text[: match.start()] + ", ".join(items) + text[match.end() :]


CHANGING_THE_TEXT = [
    *(change_a_word, change_a_word, change_a_list, move_a_line),
    *(change_a_size_everywhere, change_a_type_everywhere),
]


def change_a_field(module, random):
    """Leave out a field of a schedule, or give it any value that its syntax allows."""
    ops = [op for op in module.walk() if isinstance(op, ScheduledOp) and op.schedule]
    ops = [op for op in ops if op.schedule.fields()]
    if not ops:
        return
    op = random.choice(ops)
    field = random.choice(list(op.schedule.fields().values()))
    values = {name: value for name, value in op.schedule.values.items() if name != field.name}
    candidates = [0, 1, 2, 3, 4, 8, 12, 16, 24, 64, True, False, None, "i0", "i1", "i3", "k0"]
    candidates += [(), (2,), (2, 2), (4, 1)]
    accepted = {format_value(value): value for value in candidates if field.accepts(value)}
    if accepted and random.random() < 0.9:
        values[field.name] = random.choice(list(accepted.values()))
    op.set_schedule(op.schedule.of(**values))
