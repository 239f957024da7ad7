"""Discardable attributes: those that someone's pass sets on an op, and that mean nothing to ours.

They go where the op's work goes. What is built in an op's place inherits them.
"""

from xdsl.ir import Attribute, Operation

from .syntax import OpWithSyntax


def discardable_attributes(op: Operation) -> dict[str, Attribute]:
    return op.discardable_attributes if isinstance(op, OpWithSyntax) else op.attributes


def inherit_attributes(heir: Operation, *sources: Operation) -> None:
    """Copy the sources' discardable attributes. Of two values for a name, the first one stays."""
    for source in sources:
        for name, value in discardable_attributes(source).items():
            heir.attributes.setdefault(name, value)
