"""Cuts a script down to the few lines that show something."""

import ast
import copy
from collections.abc import Callable, Iterator


def smaller(script: ast.Module) -> Iterator[ast.Module]:
    """Without one statement, the last first; then without one keyword argument."""
    for line in reversed(range(len(script.body))):
        yield ast.Module(script.body[:line] + script.body[line + 1 :], [])
    for position, node in enumerate(ast.walk(script)):
        for keyword in range(len(node.keywords) if isinstance(node, ast.Call) else 0):
            changed = copy.deepcopy(script)
            call = list(ast.walk(changed))[position]
            assert isinstance(call, ast.Call)
            del call.keywords[keyword]
            yield changed


def shrink(script: str, shows: Callable[[str], bool]) -> str:
    while True:
        candidates = map(ast.unparse, smaller(ast.parse(script)))
        found = next(filter(shows, candidates), None)
        if found is None:
            return script
        script = found
