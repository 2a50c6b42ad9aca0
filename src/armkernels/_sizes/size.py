"""An integer that is a polynomial of a tape's slots, so that equal expressions are one object."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .tape import Tape

Terms: TypeAlias = dict[tuple[int, ...], int]  # for each product of slots, its coefficient


class StaleSize(TypeError):
    """A free size was kept beyond its trace, where its value may no longer hold."""


def _from_terms(tape: Tape, terms: Terms) -> Any:
    terms = {product: factor for product, factor in terms.items() if factor}
    if not any(terms):
        return terms.get((), 0)
    key = frozenset(terms.items())
    if key not in tape.known:
        tape.known[key] = Size(tape, terms)
    return tape.known[key]


def _terms(number: Any) -> Terms:
    return number.terms if type(number) is Size else {(): number}


def _sum(tape: Tape, a: Any, b: Any, sign: int = 1) -> Any:
    terms = dict(_terms(a))
    for product, factor in _terms(b).items():
        terms[product] = terms.get(product, 0) + sign * factor
    return _from_terms(tape, terms)


def _difference(tape: Tape, a: Any, b: Any) -> Any:
    return _sum(tape, a, b, -1)


def _product(tape: Tape, a: Any, b: Any) -> Any:
    terms: Terms = {}
    for left, m in _terms(a).items():
        for right, n in _terms(b).items():
            product = tuple(sorted(left + right))
            terms[product] = terms.get(product, 0) + m * n
    if len(terms) > _MOST_TERMS:
        return Size.at(tape, tape.call(operator.mul, slot_of(tape, a), slot_of(tape, b)))
    return _from_terms(tape, terms)


_MOST_TERMS = 16  # a longer product stays unexpanded, so that powers of sums cost no more than they are long


def _exact_quotient(tape: Tape, a: Any, b: Any) -> Any:
    """None unless the terms show what `a // b` is."""
    if a is b:
        return 1
    if len(_terms(b)) > 1:
        return None
    ((divisors, divisor),), terms = _terms(b).items(), {}
    for product, factor in _terms(a).items():
        rest = list(product)
        for slot in divisors:
            if slot not in rest:
                return None
            rest.remove(slot)
        if factor % divisor and product:
            return None
        terms[tuple(rest)] = factor // divisor
    return _from_terms(tape, terms)


def _quotient(tape: Tape, a: Any, b: Any) -> Any:
    if b == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    exact = _exact_quotient(tape, a, b)
    return (
        Size.at(tape, tape.call(operator.floordiv, slot_of(tape, a), slot_of(tape, b)))
        if exact is None
        else exact
    )


def _remainder(tape: Tape, a: Any, b: Any) -> Any:
    return a - a // b * b


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Tape, Any, Any], bool]:
    def holds(tape: Tape, a: Any, b: Any) -> bool:
        difference = _difference(tape, a, b)
        if type(difference) is not Size:
            return bool(compare(difference, 0))
        result = tape.values[tape.call(compare, slot_of(tape, a), slot_of(tape, b), is_condition=True)]
        if result == (compare is operator.eq) and compare in (operator.eq, operator.ne) and type(b) is int:
            a.is_pinned = True
        return bool(result)

    return holds


def slot_of(tape: Tape, number: Any) -> int:
    """A polynomial is entered only when something needs its value."""
    if type(number) is not Size:
        return tape.constant(number)
    if number.slot is None:
        total = None
        for product, factor in sorted(number.terms.items(), reverse=True):
            slots = [*product, tape.constant(factor)] if factor != 1 or not product else product
            term = slots[0]
            for slot in slots[1:]:
                term = tape.call(operator.mul, term, slot)
            total = term if total is None else tape.call(operator.add, total, term)
        number.slot = total
    found: int = number.slot
    return found


def _method(plain: Callable[[Any, Any], Any], recorded: Any = None, *, reflected: bool = False) -> Any:
    def method(self: "Size", other: Any) -> Any:
        a: Any = self.value if self.is_pinned else self
        b = other.value if type(other) is Size and other.is_pinned else other
        if (
            type(b) is not int
            and type(b) is not Size
            and not isinstance(b, int | float | complex | np.generic)
        ):
            return NotImplemented
        tape = a.tape if type(a) is Size else b.tape if type(b) is Size else None
        if tape is None or recorded is None or (type(b) is not int and type(b) is not Size):
            a, b = int(a), int(b) if type(b) is Size else b
            return plain(b, a) if reflected else plain(a, b)
        if not tape.is_open or (type(b) is Size and b.tape is not tape):
            raise StaleSize("a size was kept, and used outside the call that traced it")
        key = method, (id(a),) if type(a) is Size else a, (id(b),) if type(b) is Size else b
        result = tape.known.get(key)
        if result is None:
            swaps = reflected or (type(a) is int and plain in (operator.eq, operator.ne))
            result = tape.known[key] = recorded(tape, b, a) if swaps else recorded(tape, a, b)
        return result.value if type(result) is Size and result.is_pinned else result

    return method


def _both_ways(plain: Callable[[Any, Any], Any], recorded: Any = None) -> tuple[Any, Any]:
    return _method(plain, recorded), _method(plain, recorded, reflected=True)


class Size:
    __slots__ = "is_pinned", "slot", "tape", "terms", "value"

    def __init__(self, tape: Tape, terms: Terms) -> None:
        self.tape, self.terms, self.is_pinned = tape, terms, False
        self.slot: Any = None
        values = tape.values
        self.value: int = sum(
            [math.prod([values[i] for i in product], start=k) for product, k in terms.items()]
        )

    @staticmethod
    def at(tape: Tape, slot: int) -> Any:
        """Typed as anything, since it stands in for `int`."""
        return _from_terms(tape, {(slot,): 1})

    __add__, __radd__ = _both_ways(operator.add, _sum)
    __sub__, __rsub__ = _both_ways(operator.sub, _difference)
    __mul__, __rmul__ = _both_ways(operator.mul, _product)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv, _quotient)
    __mod__, __rmod__ = _both_ways(operator.mod, _remainder)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = (
        _method(compare, _comparison(compare))
        for compare in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
    )

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __invert__(self) -> Any:
        return -1 - self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        return self.value if self == self.value else NotImplemented

    __int__ = __trunc__ = __floor__ = __ceil__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __round__(self, digits: int = 0) -> int:
        return round(int(self), digits)

    def __hash__(self) -> int:
        return hash(int(self))

    def __format__(self, form: str) -> str:
        return format(int(self) if self.tape.is_open else self.value, form)

    def __repr__(self) -> str:
        return format(self)

    def __reduce__(self) -> Any:
        return int, (int(self),)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(int, name):
            raise AttributeError(f"'int' object has no attribute {name!r}")
        return getattr(int(self), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` sees. `type(x) is Size` tells the two apart."""
        return int

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return np.array(int(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy must see an int, which promotes as no array does. A traced array has its own way."""
        if any(type(x).__module__.startswith("armkernels._graph") for x in inputs):
            return NotImplemented
        return getattr(ufunc, method)(*[int(x) if type(x) is Size else x for x in inputs], **options)


class Real:
    """A floating-point number that comes from free sizes. Only `derive` can compute with it."""

    __slots__ = "slot", "tape", "value"

    def __init__(self, tape: Tape, slot: int) -> None:
        self.tape, self.slot, self.value = tape, slot, tape.values[slot]

    def __float__(self) -> float:
        self.tape.call(operator.eq, self.slot, self.tape.constant(self.value), is_condition=True)
        return float(self.value)
