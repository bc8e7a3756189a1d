"""Makes a failing program smaller for as long as it fails in the same way.

Each edit keeps every expression's dtype and shape, so nearly every candidate is a valid program.
"""

import itertools
import re
from dataclasses import replace

from harness import Case
from program import Jump, Parameter, name_of
from ranges import UndecidedError

AT_ONCE = 6


def swapped(items, position, *new):
    return (*items[:position], *new, *items[position + 1 :])


def descendants(x):
    for operand in x.operands:
        yield operand
        yield from descendants(operand)


def simpler_expressions(x, make_input):
    """An input in its place, then each like part of itself, then the same with simpler operands."""
    if x.shape is None or not x.operands:
        return
    yield from make_input(x)
    yield from (part for part in descendants(x) if (part.dtype, part.shape) == (x.dtype, x.shape))
    for position, operand in enumerate(x.operands):
        for simpler in simpler_expressions(operand, make_input):
            yield x._replace(operands=swapped(x.operands, position, simpler))


def simpler_blocks(block, edit):
    """`edit` gives the runs of statements that may replace one."""
    for position, statement in reversed(list(enumerate(block))):
        yield from (swapped(block, position, *new) for new in edit(statement))
        for number, inner in enumerate(statement.blocks):
            for simpler in simpler_blocks(inner, edit):
                blocks = swapped(statement.blocks, number, simpler)
                yield swapped(block, position, statement._replace(blocks=blocks))


def fewer_statements(program):
    for requirement in range(len(program.requirements)):
        yield replace(program, requirements=swapped(program.requirements, requirement))
    for body in simpler_blocks(program.body, lambda statement: [(), *statement.blocks]):
        yield replace(program, body=body)


def smaller_expressions(program):
    name, added = f"z{len(program.candidates)}", []

    def make_input(x):
        if all(
            set(re.findall(r"[A-Za-z]\w*", extent.base)) <= set(program.sizes) for extent in x.shape
        ):
            added[:] = [Parameter(name, "", x.dtype, x.shape)]
            yield name_of(name, x.dtype, x.shape)

    def edit(statement):
        for position in range(statement.places, len(statement.operands)):
            for simpler in simpler_expressions(statement.operands[position], make_input):
                yield [statement._replace(operands=swapped(statement.operands, position, simpler))]

    for body in simpler_blocks(program.body, edit):
        yield replace(program, body=body, candidates=(*program.candidates, *added))


def smaller_sizes(program):
    for name, size in program.sizes.items():
        for smaller in sorted({1, 2, size // 2, size * 3 // 4, size - 1}):
            if 0 <= smaller < size:
                yield replace(program, sizes=program.sizes | {name: smaller})
    for name in sorted(program.constants):
        yield replace(program, constants=program.constants - {name})


def valid_cases(programs, tried):
    for program in programs:
        key = program.source(), tuple(program.sizes.values())
        if key not in tried:
            tried.add(key)
            try:
                yield Case.of(program)
            except (UndecidedError, NameError, ValueError, Jump):  # The edit left no valid program.
                continue


def shrink(harness, failure):
    """Returns the failure of the smallest program found."""
    tried, before = set(), None
    configurations = [failure.flags] if failure.flags else []
    while failure is not before:
        before = failure
        for edits in (fewer_statements, smaller_expressions, smaller_sizes):
            cases = valid_cases(edits(failure.program), tried)
            while kernels := [[case] for case in itertools.islice(cases, AT_ONCE)]:
                failures = harness.test(kernels, configurations)
                if same := [n for n, found in failures.items() if found.kind == failure.kind]:
                    failure = failures[min(same)]
                    cases = valid_cases(edits(failure.program), tried)
    return failure
