"""Measures a pickle without loading it. A few bytes can ask for gigabytes, or overflow a stack."""

import pickletools
from typing import IO

from detect_jax.core import limits
from detect_jax.core.errors import InputError

_STORES = ("PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE")
_FETCHES = ("GET", "BINGET", "LONG_BINGET")
_FILLS = ("APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS", "BUILD")
# The loader hashes these at once, as keys, so they cannot wait to be measured at the end.
_FROZEN = ("TUPLE", "TUPLE1", "TUPLE2", "TUPLE3", "FROZENSET")


class _Value:
    __slots__ = ("depth", "parts", "size")

    def __init__(self, parts: list["_Value"], frozen: bool = False) -> None:
        self.parts = parts
        self.size: int = 1 + sum(part.size for part in parts) if frozen else 1
        self.depth: int = 1 + max((part.depth for part in parts), default=0) if frozen else 0
        _require_within(self.size, self.depth)


def require_modest(file: IO[bytes]) -> None:
    """Reads one pickle, and puts the file back to where it began."""
    start, stack, marks, memo = file.tell(), list[_Value](), list[int](), dict[int, _Value]()
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        name = opcode.name
        number = argument if isinstance(argument, int) else len(memo)
        if count > limits.PICKLE_OPCODES or (name in _STORES and number > limits.PICKLE_OPCODES):
            raise InputError(f"it has over {limits.PICKLE_OPCODES:,} parts; save only the weights")
        if name in _STORES:
            memo[number] = stack[-1]
        elif name in _FETCHES or name == "DUP":
            stack.append(stack[-1] if name == "DUP" else memo[number])
        elif name == "MARK":
            marks.append(len(stack))
        elif name == "STOP":
            _measure(stack[-1], 0, {})
        else:
            _apply(opcode, stack, marks)
    file.seek(start)


def _apply(opcode: pickletools.OpcodeInfo, stack: list[_Value], marks: list[int]) -> None:
    if pickletools.markobject in opcode.stack_before:
        first = marks.pop() - opcode.stack_before.index(pickletools.markobject)
    else:
        first = len(stack) - len(opcode.stack_before)
    if not max(marks[-1:], default=0) <= first <= len(stack):
        raise ValueError(f"{opcode.name} lacks its arguments")
    taken, stack[first:] = stack[first:], []
    if opcode.name in _FILLS:
        taken[0].parts += taken[1:]
        stack.append(taken[0])
    elif opcode.stack_after:
        stack.append(_Value(taken, opcode.name in _FROZEN))


def _measure(value: _Value, depth: int, known: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """Its size and height, were every shared part written out."""
    if id(value) not in known:
        _require_within(0, depth)
        known[id(value)] = (1, 0)  # for a part that refers back to it
        parts = [_measure(part, depth + 1, known) for part in value.parts]
        height = 1 + max((height for _, height in parts), default=0)
        known[id(value)] = (1 + sum(size for size, _ in parts), height)
        _require_within(*known[id(value)])
    return known[id(value)]


def _require_within(size: int, depth: int) -> None:
    if depth > limits.NESTING:
        raise InputError(f"its values nest over {limits.NESTING} deep; save only the weights")
    if size > limits.PICKLE_VALUES:
        raise InputError(
            f"it unfolds to over {limits.PICKLE_VALUES:,} values; save only the weights"
        )
