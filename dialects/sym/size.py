"""Size expressions: integer polynomials over symbols, kept in a normal form.

A `Size` is a plain `int` or an interned `Expr`, so `==` means "equal for every value of the
symbols, as far as the normal form shows". The same expressions serve as tensor sizes, loop indices
and addresses. Symbols are never negative, and divisors are taken to be positive.

    >>> h = symbol("h")
    >>> ((h - 1) // 2 + 1 - 1) // 2 + 1
    (h + 3)/4
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, TypeAlias, overload

Size: TypeAlias = "int | Expr"
Shape: TypeAlias = "tuple[Size, ...]"
AtomKind = Literal["symbol", "div", "mod", "min", "max", "broadcast"]
Monomial: TypeAlias = "tuple[Atom, ...]"
Terms: TypeAlias = "dict[Monomial, int]"

# What heuristics take an unknown size to be. No result depends on it.
TYPICAL_SIZE = 128
# A longer size gets a name before it is passed on. Those of common networks are under 10.
MAX_SIZE_LENGTH = 24
# A greater factor or divisor makes a size long, since a product of two might not fit 64 bits.
_MAX_FACTOR = 2**31


class Atom:
    """A factor that is no sum or product: a symbol, or a function of sizes."""

    __slots__ = ("args", "kind", "length", "size", "symbols", "text")

    def __init__(self, kind: AtomKind, args: Shape, text: str) -> None:
        self.kind: AtomKind = kind
        self.args = args
        self.text = text
        self.symbols = frozenset([text]) if kind == "symbol" else symbols_of(*args)
        self.length: int = 1 + length_of(*args)
        if kind in ("div", "mod"):
            self.length += _length_of_factor(constant_term(args[1]))
        self.size: Size = from_terms({(self,): 1})


class Expr:
    """A sum of products of atoms with integer coefficients. Never constant."""

    __slots__ = ("_text", "atoms", "length", "symbols", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: _print_order(term[0])))
        self.atoms = tuple(dict.fromkeys(atom for monomial in self.terms for atom in monomial))
        self.symbols: frozenset[str] = frozenset().union(*(atom.symbols for atom in self.atoms))
        self.length: int = sum(atom.length for monomial in terms for atom in monomial)
        self.length += sum(_length_of_factor(terms[monomial]) for monomial in terms if monomial)
        self._text = ""

    def __add__(self, other: Size) -> Size:
        return _add(self, other, 1) if isinstance(other, int | Expr) else NotImplemented

    def __sub__(self, other: Size) -> Size:
        return _add(self, other, -1) if isinstance(other, int | Expr) else NotImplemented

    def __mul__(self, other: Size) -> Size:
        return _multiply(self, other) if isinstance(other, int | Expr) else NotImplemented

    def __floordiv__(self, other: Size) -> Size:
        return _divide(self, other) if isinstance(other, int | Expr) else NotImplemented

    def __mod__(self, other: Size) -> Size:
        return _modulo(self, other) if isinstance(other, int | Expr) else NotImplemented

    def __radd__(self, other: int) -> Size:
        return self + other

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __rmul__(self, other: int) -> Size:
        return self * other

    def __rfloordiv__(self, other: int) -> Size:
        return _divide(other, self)

    def __rmod__(self, other: int) -> Size:
        return _modulo(other, self)

    def __neg__(self) -> Size:
        return _multiply(self, -1)

    def __repr__(self) -> str:
        self._text = self._text or _format(self.terms)
        return self._text

    def __deepcopy__(self, memo: Any) -> Expr:
        return self


_atoms: dict[str, Atom] = {}
_expressions: dict[frozenset[tuple[Monomial, int]], Expr] = {}


def symbol(name: str) -> Size:
    return _atom("symbol", (), name)


def symbols_of(*sizes: Size) -> frozenset[str]:
    return frozenset().union(*(size.symbols for size in sizes if isinstance(size, Expr)))


def length_of(*sizes: Size) -> int:
    """How many symbols and functions it takes to write the sizes. Work on them grows with that."""
    return sum(size.length for size in sizes if isinstance(size, Expr))


def _length_of_factor(factor: int) -> int:
    return MAX_SIZE_LENGTH if abs(factor) > _MAX_FACTOR else 0


def terms_of(size: Size) -> Terms:
    if isinstance(size, Expr):
        return size.terms
    return {(): size} if size else {}


def from_terms(terms: Terms) -> Size:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    if not terms or (len(terms) == 1 and () in terms):
        return terms.get((), 0)
    key = frozenset(terms.items())
    return _expressions.get(key) or _expressions.setdefault(key, Expr(terms))


def atoms_of(size: Size) -> tuple[Atom, ...]:
    """The distinct factors of the terms, without looking inside them."""
    return size.atoms if isinstance(size, Expr) else ()


def as_atom(size: Size) -> Atom | None:
    atoms = atoms_of(size)
    return atoms[0] if len(atoms) == 1 and atoms[0].size is size else None


def symbol_name(size: Size) -> str | None:
    """The name of `size` if it is a lone symbol."""
    atom = as_atom(size)
    return atom.text if atom and atom.kind == "symbol" else None


def constant_term(size: Size) -> int:
    return terms_of(size).get((), 0)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


@overload
def ceil_div(size: int, divisor: int) -> int: ...
@overload
def ceil_div(size: Size, divisor: Size) -> Size: ...
def ceil_div(size: Size, divisor: Size) -> Size:
    return (size + divisor - 1) // divisor


def minimum(*sizes: Size) -> Size:
    return _extremum("min", sizes)


def maximum(*sizes: Size) -> Size:
    return _extremum("max", sizes)


def broadcast(*sizes: Size) -> Size:
    """The one size among `sizes` that is not 1, for sizes that are known to be compatible."""
    distinct = [size for size in _flatten("broadcast", sizes) if size != 1]
    constants = [size for size in distinct if isinstance(size, int)]
    if constants:
        return max(constants) if all(constants) else 0
    return _function("broadcast", distinct) if distinct else 1


def broadcast_stride(size: Size) -> Size:
    """The step along an axis that is broadcast: 0 if it has just one element, else 1."""
    return minimum(1, size // 2)


def rebuild(kind: AtomKind, args: Sequence[Size]) -> Size:
    """Apply the function that atoms of `kind` stand for."""
    if kind == "div":
        return _divide(args[0], args[1])
    if kind == "mod":
        return _modulo(args[0], args[1])
    return broadcast(*args) if kind == "broadcast" else _extremum(kind, tuple(args))


def map_atoms(size: Size, replace: Callable[[Atom], Size]) -> Size:
    return _with_atoms(size, tuple(map(replace, atoms_of(size))))


@lru_cache(maxsize=1 << 16)
def _with_atoms(size: Size, values: Shape) -> Size:
    replaced = dict(zip(atoms_of(size), values, strict=True))
    total: Terms = {}
    for monomial, factor in terms_of(size).items():
        for part, coefficient in terms_of(product(map(replaced.__getitem__, monomial))).items():
            total[part] = total.get(part, 0) + factor * coefficient
    return from_terms(total)


def substitute(size: Size, values: Mapping[str, Size]) -> Size:
    """Replace symbols, all at once."""
    if isinstance(size, int) or size.symbols.isdisjoint(values):
        return size

    def replace(atom: Atom) -> Size:
        if atom.symbols.isdisjoint(values):
            return atom.size
        if atom.kind == "symbol":
            return values[atom.text]
        return rebuild(atom.kind, [substitute(arg, values) for arg in atom.args])

    return map_atoms(size, replace)


def as_int(size: Size) -> int:
    """A size that is known to be a number."""
    assert isinstance(size, int), size
    return size


@lru_cache(maxsize=1 << 14)
def estimate(size: Size) -> int:
    """A typical value, for heuristics."""
    value = substitute(size, dict.fromkeys(symbols_of(size), TYPICAL_SIZE))
    assert isinstance(value, int)
    return value


def factor_out(size: Size, atom: Atom) -> tuple[Size, Size]:
    """Return `(factor, rest)` such that `size == factor * atom + rest`."""
    factor: Terms = {}
    rest: Terms = {}
    for monomial, coefficient in terms_of(size).items():
        if atom in monomial:
            at = monomial.index(atom)
            factor[monomial[:at] + monomial[at + 1 :]] = coefficient
        else:
            rest[monomial] = coefficient
    return from_terms(factor), from_terms(rest)


def stride(size: Size, name: str) -> Size | None:
    """How much `size` grows per step of a symbol, or None if that varies along the symbol."""
    if name not in symbols_of(size):
        return 0
    symbol(name)
    factor, rest = factor_out(size, _atoms[name])
    return None if name in symbols_of(factor, rest) else factor


def exact_quotient(size: Size, divisor: Size) -> Size | None:
    """`size / divisor` if the division provably leaves no remainder."""
    if divisor == 0:
        return None
    quotient, remainder = split_multiples(size, divisor)
    return quotient if remainder == 0 else None


@lru_cache(maxsize=1 << 14)
def split_multiples(size: Size, divisor: Size) -> tuple[Size, Size]:
    """Return `(q, r)` with `size == q * divisor + r`, moving every evident multiple into `q`."""
    lead, lead_factor = max(terms_of(divisor).items(), key=lambda term: _degree_order(term[0]))
    quotient: Size = 0
    while True:
        for monomial, factor in terms_of(size).items():
            rest = _without(monomial, lead)
            if rest is not None and factor % lead_factor == 0:
                step = from_terms({rest: factor // lead_factor})
                quotient += step
                size -= step * divisor
                break
        else:
            return quotient, size


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in factors:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


@lru_cache(maxsize=1 << 16)
def _add(left: Size, right: Size, sign: int) -> Size:
    total = dict(terms_of(left))
    for monomial, factor in terms_of(right).items():
        total[monomial] = total.get(monomial, 0) + sign * factor
    return from_terms(total)


@lru_cache(maxsize=1 << 16)
def _multiply(left: Size, right: Size) -> Size:
    total: Terms = {}
    for first, a in terms_of(left).items():
        for second, b in terms_of(right).items():
            monomial = tuple(sorted(first + second, key=lambda atom: atom.text))
            total[monomial] = total.get(monomial, 0) + a * b
    return from_terms(total)


def _reduce_fraction(size: Size, divisor: Size) -> tuple[Size, Size, Size, int]:
    """Return `(q, n, d, g)` such that `size // divisor == q + n // d` and `divisor == g * d`."""
    quotient, size = split_multiples(size, divisor)
    if isinstance(divisor, Expr):
        return quotient, size, divisor, 1
    whole, offset = divmod(constant_term(size), divisor)
    varying = {monomial: factor for monomial, factor in terms_of(size).items() if monomial}
    common = math.gcd(divisor, *varying.values())
    reduced = from_terms({monomial: factor // common for monomial, factor in varying.items()})
    return quotient + whole, reduced + offset // common, divisor // common, common


@lru_cache(maxsize=1 << 16)
def _divide(size: Size, divisor: Size) -> Size:
    if isinstance(divisor, int) and divisor <= 0:
        return size  # Only empty tensors divide by zero. Generated code divides by 1 there, too.
    quotient, size, divisor, _ = _reduce_fraction(size, divisor)
    if size == 0 or divisor == 1:
        return quotient + size
    offset = constant_term(size)
    inner = as_atom(size - offset)
    if inner and inner.kind == "div":
        numerator, first = inner.args
        return quotient + (numerator + offset * first) // (first * divisor)
    return quotient + _atom("div", (size, divisor), f"{_operand(size)}/{_operand(divisor)}")


@lru_cache(maxsize=1 << 16)
def _modulo(size: Size, divisor: Size) -> Size:
    if isinstance(divisor, int) and divisor <= 0:
        return 0
    _, reduced, divisor, common = _reduce_fraction(size, divisor)
    offset = constant_term(size) % common
    if reduced == 0 or divisor == 1:
        return offset
    inner = as_atom(reduced)
    if inner and inner.kind == "mod" and exact_quotient(inner.args[1], divisor) is not None:
        return common * (inner.args[0] % divisor) + offset
    text = f"{_operand(reduced)} mod {_operand(divisor)}"
    return common * _atom("mod", (reduced, divisor), text) + offset


@lru_cache(maxsize=1 << 16)
def is_evidently_nonnegative(size: Size) -> bool:
    """Whether no term can be negative. `Ranges.is_nonnegative` tries harder."""
    return all(
        factor > 0 and all(map(_is_nonnegative_atom, monomial))
        for monomial, factor in terms_of(size).items()
    )


def _is_nonnegative_atom(atom: Atom) -> bool:
    if atom.kind == "div":
        return is_evidently_nonnegative(atom.args[0])
    if atom.kind == "min":
        return all(map(is_evidently_nonnegative, atom.args))
    if atom.kind == "max":
        return any(map(is_evidently_nonnegative, atom.args))
    return True


@lru_cache(maxsize=1 << 14)
def _extremum(kind: AtomKind, sizes: Shape) -> Size:
    sign = 1 if kind == "min" else -1
    kept: list[Size] = []
    for size in _flatten(kind, sizes):
        if not any(is_evidently_nonnegative(sign * (size - other)) for other in kept):
            kept = [other for other in kept if not is_evidently_nonnegative(sign * (other - size))]
            kept.append(size)
    return _function(kind, kept)


def _flatten(kind: AtomKind, sizes: Sequence[Size]) -> list[Size]:
    flat: list[Size] = []
    for size in sizes:
        # A constant moves into a minimum or a maximum: max(a, b) + 1 is max(a + 1, b + 1).
        offset = 0 if kind == "broadcast" else constant_term(size)
        atom = as_atom(size - offset)
        if atom and atom.kind == kind:
            flat.extend(arg + offset for arg in atom.args)
        else:
            flat.append(size)
    return list(dict.fromkeys(flat))


def _function(kind: AtomKind, args: list[Size]) -> Size:
    if len(args) == 1:
        return args[0]
    args = sorted(args, key=lambda size: (isinstance(size, int), str(size)))
    return _atom(kind, tuple(args), f"{kind}({', '.join(map(str, args))})")


def _atom(kind: AtomKind, args: Shape, text: str) -> Size:
    return (_atoms.get(text) or _atoms.setdefault(text, Atom(kind, args, text))).size


def _print_order(monomial: Monomial) -> tuple[bool, list[str]]:
    return not monomial, [atom.text for atom in monomial]


def _degree_order(monomial: Monomial) -> tuple[int, list[str]]:
    return len(monomial), [atom.text for atom in monomial]


def _operand(size: Size) -> str:
    atom = as_atom(size)
    bare = size >= 0 if isinstance(size, int) else atom and atom.kind not in ("div", "mod")
    return str(size) if bare else f"({size})"


def _format(terms: Terms) -> str:
    text = ""
    for monomial, factor in sorted(terms.items(), key=lambda term: term[1] < 0):
        alone = len(monomial) == 1 and (factor == 1 or (factor == -1 and bool(text)))
        parts = [atom.text if alone else _operand(atom.size) for atom in monomial]
        if abs(factor) != 1 or not monomial:
            parts.insert(0, str(abs(factor)))
        if factor < 0:
            text += " - " if text else "-"
        elif text:
            text += " + "
        text += "*".join(parts)
    return text
