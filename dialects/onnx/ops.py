"""The ops of the `onnx` dialect, generated from the standard's schemas.

    %none = onnx.none
    %y = onnx.Conv(%x, %w) {pads = [1, 1, 1, 1]} : !sym.tensor<[n, 64, h, w], f32> loc("conv1")
    %z = onnx.Clip(%y, %none, %six)
    %s = onnx.custom "com.acme" "Swish"(%z) {beta = 1.5}

Result types are left out while they are unknown.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from onnx import AttributeProto, TensorProto
from onnx.defs import ONNX_ML_DOMAIN, OpSchema, get_all_schemas
from xdsl.dialects.builtin import ArrayAttr, NoneType, StringAttr
from xdsl.ir import Attribute, Dialect, ParametrizedAttribute, Region, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from ..module import strings
from ..sym.ops import BindsSymbols
from ..sym.types import TensorType
from ..syntax import (
    OpWithSyntax,
    format_list,
    parse_list,
    parse_values,
    print_parts,
    print_values,
    quote,
)
from .attributes import (
    ListAttr,
    TensorAttr,
    format_value,
    from_attribute,
    parse_attribute_value,
    to_attribute,
)
from .opsets import find_schema
from .types import (
    MapsType,
    MapType,
    OptionalType,
    SequenceType,
    StringsType,
    UnrankedType,
    without_optional,
)

# Attributes of ours. Most stand for meanings of older opsets that the newest cannot express.
OWN_ATTRIBUTES = {
    "ConvTranspose": {"unchecked_weights": AttributeProto.INT},
    "Softmax": {"through_last_axis": AttributeProto.INT},
    "LogSoftmax": {"through_last_axis": AttributeProto.INT},
    "Dropout": {"mask_like_input": AttributeProto.INT},
    "GlobalLpPool": {"p": AttributeProto.FLOAT},
    "LpPool": {"p": AttributeProto.FLOAT},
    "GroupNormalization": {"scales_groups": AttributeProto.INT},
    "Hardmax": {"through_last_axis": AttributeProto.INT},
    "Scan": {"batched": AttributeProto.INT},
}

_PYTHON_TYPES: dict[int, tuple[Any, bool, str]] = {
    AttributeProto.INT: (int, False, "an integer"),
    AttributeProto.FLOAT: (int | float, False, "a number"),
    AttributeProto.STRING: (str, False, "a string"),
    AttributeProto.TENSOR: (TensorAttr, False, "a tensor"),
    AttributeProto.INTS: (int, True, "a list of integers"),
    AttributeProto.FLOATS: (int | float, True, "a list of numbers"),
    AttributeProto.STRINGS: (str, True, "a list of strings"),
}


@irdl_attr_definition
class UnknownType(ParametrizedAttribute, TypeAttribute):
    """The type of a value until `infer-shapes` has seen it."""

    name = "onnx.unknown"


UNKNOWN = UnknownType()


def _has_prefix(name: str) -> bool:
    """Whether a name is like `acme.bank`. Those of ONNX's attributes are identifiers of C."""
    return "." in name


class NodeOp(BindsSymbols, OpWithSyntax):
    """An ONNX node. Its attributes are the op's attributes, and its subgraphs the op's regions."""

    inputs = var_operand_def()
    outputs = var_result_def()
    graphs = var_region_def("single_block")

    binds = opt_prop_def(ArrayAttr[StringAttr])

    GRAPH_NAMES: ClassVar[tuple[str, ...]] = ()

    @property
    def graph_names(self) -> Sequence[str]:
        return self.GRAPH_NAMES

    def symbols_after(self) -> Sequence[str]:
        return [name.data for name in self.binds or ()]

    def verify_inputs(self, types: Sequence[Attribute]) -> None:
        """Verify the node as if its operands had these types."""

    @property
    def key(self) -> tuple[str, str]:
        """The domain and the op type."""
        return "", self.name.removeprefix("onnx.")

    @property
    def op_type(self) -> str:
        return ".".join(filter(None, self.key))

    def attribute_values(self) -> dict[str, Any]:
        """The node's ONNX attributes, as Python values."""
        items = self.attributes.items()
        return {name: from_attribute(value) for name, value in items if not _has_prefix(name)}

    @property
    def discardable_attributes(self) -> dict[str, Attribute]:
        return {name: value for name, value in self.attributes.items() if _has_prefix(name)}

    def _verify_attributes(self, schema: OpSchema) -> None:
        declared = schema.attributes
        kinds = _attribute_kinds(schema)
        for name, value in self.attribute_values().items():
            if name not in kinds:
                known = ", ".join(sorted(declared)) or "none"
                raise VerifyException(f"unknown attribute '{name}'; its attributes are: {known}")
            item_type, is_list, wanted = _PYTHON_TYPES.get(kinds[name], (object, False, "a type"))
            items = value if isinstance(value, list) else [value]
            has_type = all(issubclass(kind, item_type) for kind in set(map(type, items)))
            if isinstance(value, list) != is_list or not has_type:
                raise VerifyException(f"attribute '{name}' must be {wanted}")
        for name, attribute in declared.items():
            if attribute.required and name not in (*self.attributes, *self.GRAPH_NAMES):
                raise VerifyException(f"attribute '{name}' is missing")

    def print_syntax(self, printer: Printer) -> None:
        def print_attribute(name: str) -> None:
            printer.print_identifier_or_string_literal(name)
            printer.print_string(f" = {format_value(values[name])}")

        print_values(printer, self.operands)
        if values := self.attribute_values():
            printer.print_string(" ")
            with printer.in_braces():
                printer.print_list(sorted(values), print_attribute)
        if self.binds:
            printer.print_string(f" binds {format_list(self.symbols_after())}")
        if self.result_types != (UNKNOWN,):
            printer.print_string(f" : {', '.join(map(str, self.result_types))}")
        for name, region in zip(self.GRAPH_NAMES, self.regions, strict=False):
            printer.print_string(f" {name} ")
            printer.print_region(region)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        def attribute() -> tuple[str, Attribute]:
            name = parser.parse_identifier_or_str_literal()
            parser.parse_punctuation("=")
            return name, to_attribute(parse_attribute_value(parser))

        def graph(name: str) -> Region:
            parser.parse_keyword(name)
            return parser.parse_region()

        operands = parse_values(parser)
        attributes = parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, attribute)
        types: list[Any] = [UNKNOWN]
        properties: dict[str, Attribute] = {}
        if parser.parse_optional_keyword("binds"):
            properties["binds"] = strings(parse_list(parser, parser.parse_identifier))
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls.create(
            operands=operands,
            attributes=dict(attributes or ()),
            properties=properties,
            result_types=types,
            regions=[graph(name) for name in cls.GRAPH_NAMES],
        )


# What an op's input may be in earlier opsets, but not in the newest.
_FORMER_TYPES = dict.fromkeys(
    [("ReduceLogSum", "data"), ("ReduceLogSumExp", "data")],
    ("tensor(int32)", "tensor(int64)", "tensor(uint32)", "tensor(uint64)"),
)


class StandardOp(NodeOp):
    """A node of the default domain, verified against its schema."""

    SCHEMA: ClassVar[OpSchema]

    def verify_(self) -> None:
        self.verify_inputs(self.operand_types)

    def verify_inputs(self, types: Sequence[Attribute]) -> None:
        _verify_count("input", len(self.operands), self.SCHEMA.min_input, self.SCHEMA.max_input)
        _verify_count("output", len(self.results), self.SCHEMA.min_output, self.SCHEMA.max_output)
        self._verify_attributes(self.SCHEMA)
        self._verify_operand_types(types)

    def _verify_operand_types(self, types: Sequence[Attribute]) -> None:
        formals = self.SCHEMA.inputs
        chosen: dict[str, tuple[int, TensorType | StringsType]] = {}
        for position, type in enumerate(map(without_optional, types)):
            formal = formals[min(position, len(formals) - 1)]
            which = f"input {position} ({formal.name})"
            if isinstance(type, NoneType) and formal.option != formal.option.Optional:
                raise VerifyException(f"{which} is missing")
            if isinstance(type, SequenceType) and not any("seq(" in t for t in formal.types):
                raise VerifyException(f"{which} is a sequence, but must be a tensor")
            if not isinstance(type, TensorType | StringsType):
                continue
            if all("seq(" in accepted for accepted in formal.types):
                raise VerifyException(f"{which} is a tensor, but must be a sequence")
            allowed = {*formal.types, *_FORMER_TYPES.get((self.SCHEMA.name, formal.name), ())}
            if f"tensor({TensorProto.DataType.Name(type.dtype.onnx_code).lower()})" not in allowed:
                accepted = ", ".join(sorted(allowed)).replace("tensor(", "").replace(")", "")
                raise VerifyException(f"{which} is {type.dtype.numpy_name}, not one of {accepted}")
            first, other = chosen.setdefault(formal.type_str, (position, type))
            if formal.is_homogeneous and other.dtype != type.dtype:
                raise VerifyException(
                    f"{which} is {type.dtype.numpy_name}, but must have the type of "
                    f"input {first}, {other.dtype.numpy_name}"
                )


def _attribute_kinds(schema: Any) -> dict[str, int]:
    kinds = {name: int(attribute.type) for name, attribute in schema.attributes.items()}
    return kinds | OWN_ATTRIBUTES.get(schema.name, {})


def _verify_count(what: str, count: int, least: int, most: int) -> None:
    if least <= count <= most:
        return
    if least == most:
        wanted = str(least)
    elif count < least:
        wanted = f"at least {least}"
    else:
        wanted = f"up to {most}"
    raise VerifyException(f"the number of {what}s is {count}, but must be {wanted}")


@irdl_op_definition
class CustomOp(NodeOp):
    """A node of another domain, or one that the standard does not know, by its domain and type."""

    name = "onnx.custom"
    domain = prop_def(StringAttr)
    type = prop_def(StringAttr)
    subgraphs = opt_prop_def(ArrayAttr[StringAttr])

    @property
    def graph_names(self) -> Sequence[str]:
        return [name.data for name in self.subgraphs or ()]

    @property
    def key(self) -> tuple[str, str]:
        return self.domain.data, self.type.data

    def verify_inputs(self, types: Sequence[Attribute]) -> None:
        for position, type in enumerate(types):
            if isinstance(type, SequenceType):
                raise VerifyException(f"input {position} is a sequence, but must be a tensor")
        domain, op_type = self.key
        if domain == ONNX_ML_DOMAIN and (schema := find_schema(op_type, domain)):
            self._verify_attributes(schema)

    def print_syntax(self, printer: Printer) -> None:
        print_parts(printer, " ", quote(self.domain.data), " ", quote(self.type.data))
        super().print_syntax(printer)
        for name, region in zip(self.graph_names, self.regions, strict=True):
            printer.print_string(f" with {quote(name)} ")
            printer.print_region(region)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        domain = parser.parse_str_literal()
        type = parser.parse_str_literal()
        op = super().parse_syntax(parser)
        names: list[str] = []
        while parser.parse_optional_keyword("with"):
            names.append(parser.parse_str_literal())
            op.add_region(parser.parse_region())
        op.properties.update(
            domain=StringAttr(domain), type=StringAttr(type), subgraphs=strings(names)
        )
        return op


@irdl_op_definition
class NoneOp(IRDLOperation):
    """Stands for an optional input that is left out."""

    name = "onnx.none"
    result = result_def(NoneType())
    traits = traits_def(Pure())
    assembly_format = "attr-dict"


@irdl_op_definition
class YieldOp(OpWithSyntax):
    """The outputs of a subgraph."""

    name = "onnx.yield"
    values = var_operand_def()
    traits = traits_def(IsTerminator())

    def print_syntax(self, printer: Printer) -> None:
        print_values(printer, self.operands)

    @classmethod
    def parse_syntax(cls, parser: Parser) -> Self:
        return cls.create(operands=parse_values(parser))


def _define(schema: OpSchema) -> type[StandardOp]:
    graphs = sorted(
        n for n, kind in _attribute_kinds(schema).items() if kind == AttributeProto.GRAPH
    )
    op = irdl_op_definition(
        type(f"{schema.name}Op", (StandardOp,), {"name": f"onnx.{schema.name}"})
    )
    op.SCHEMA = schema
    op.GRAPH_NAMES = tuple(graphs)
    return op


_SCHEMAS = (find_schema(schema.name) for schema in get_all_schemas() if not schema.domain)
STANDARD_OPS = {
    schema.name: _define(schema) for schema in _SCHEMAS if schema and schema.name != "Constant"
}

Onnx = Dialect(
    "onnx",
    [*STANDARD_OPS.values(), CustomOp, NoneOp, YieldOp],
    [
        *(UnknownType, SequenceType, OptionalType, UnrankedType, StringsType, MapType, MapsType),
        *(TensorAttr, ListAttr),
    ],
)
