"""Breaks the numpy plugin in every small way, and prints the mutants that the suite does not catch.

python benchmarks/mutants.py [MODULE]...

A survivor is either equivalent to the original or a gap in the cases. Reading it tells which.
"""

import ast
import copy
import importlib
import signal
import sys
import warnings
from pathlib import Path

import numpy as np

from tensorparity._execution.spec_case_run import SpecCaseRun
from tensorparity._subjects.plugins import registry
from tensorparity._subjects.process.answer import Answer
from tensorparity_specs.internal.evaluation import named
from tensorparity_specs.internal.suite import instances

SWAPS = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add, ast.Div],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.Lt: [ast.LtE, ast.Gt, ast.NotEq],
    ast.Gt: [ast.GtE, ast.Eq],
    ast.Eq: [ast.NotEq, ast.GtE],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.Or: [ast.And],
}
# What ports assume of their arguments and do to them. Each replaces one use of an argument `a`.
ABUSES = {
    "sorted": "np.sort(a, axis=-1)[..., ::-1]",
    "first_row_for_all": "np.broadcast_to(a[:1], a.shape).copy()",
    "transposed_if_square": "a.swapaxes(-1, -2) if a.shape[-1] == a.shape[-2] else a",
    "tail_tile_lost": "a * (np.indices(a.shape).max(axis=0) < 64).astype(a.dtype)",
    "clipped": "a.clip(-60, 60)",
    "narrowed": "a.astype('f2' if a.dtype.kind == 'f' else 'i1').astype(a.dtype)",
    "single_precision": "a.astype('f4').astype(a.dtype)",
    "flushed": "np.where(np.abs(a) < 1e-6, 0, a).astype(a.dtype)",
    "overwritten": "(a.copy(), a.fill(1))[0]",
}
FUNCTIONS = {name: eval(f"lambda a: {source}", {"np": np}) for name, source in ABUSES.items()}


def abuse(name, value):
    try:
        return FUNCTIONS[name](value) if isinstance(value, np.ndarray) and value.size else value
    except (IndexError, ValueError):  # too few axes for it
        return value


def replacements(node):
    """What could stand in a node's place by mistake."""

    def altered(**fields):
        other = copy.copy(node)
        vars(other).update(fields)
        return other

    if isinstance(node, ast.BinOp | ast.AugAssign | ast.BoolOp):
        yield from (altered(op=op()) for op in SWAPS.get(type(node.op), ()))
    if isinstance(node, ast.BinOp):
        yield from (node.left, node.right)
    elif isinstance(node, ast.Compare):
        yield from (altered(ops=[op()]) for op in SWAPS.get(type(node.ops[0]), ()))
    elif isinstance(node, ast.UnaryOp):
        yield node.operand
    elif isinstance(node, ast.IfExp):
        yield from (node.body, node.orelse)
    elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
        yield from (altered(value=value) for value in (node.value + 1, node.value - 1))
        if node.value:
            yield altered(value=node.value * 1.001)
    elif isinstance(node, ast.Attribute) and node.attr == "T":
        yield node.value
    elif isinstance(node, ast.Attribute) and (node.attr, ast.unparse(node.value)) == ("inf", "math"):
        yield from (ast.Constant(1e4), ast.Constant(100.0))
    elif isinstance(node, ast.Call):
        yield from (altered(keywords=[k for k in node.keywords if k is not gone]) for gone in node.keywords)
        if len(node.args) > 1:
            yield altered(args=[*node.args[:-2], node.args[-1], node.args[-2]])
        if isinstance(node.func, ast.Attribute) and ast.unparse(node.func.value) not in ("np", "math"):
            yield node.func.value
        elif len(node.args) == 1 and ast.unparse(node.func) != "np.asarray":
            yield node.args[0]
    elif isinstance(node, ast.Assign | ast.AugAssign):
        yield ast.Pass()


def mutants(tree):
    """Changes the tree in place, and yields the function and a description while each change stands."""
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
        for parent in [node for statement in function.body for node in ast.walk(statement)] + [function]:
            for field, value in ast.iter_fields(parent):
                if field in ("annotation", "returns") or (field == "args" and parent is function):
                    continue
                for index, node in enumerate(value) if isinstance(value, list) else [(None, value)]:
                    for other in replacements(node):
                        place = (value.__setitem__, index) if isinstance(value, list) else (parent.__setattr__, field)
                        place[0](place[1], other)
                        yield (
                            function.name,
                            f"line {node.lineno}: {ast.unparse(node)[:60]} -> {ast.unparse(other)[:60]}",
                        )
                        place[0](place[1], node)
        arrays = [a.arg for a in function.args.args if ast.unparse(a.annotation).startswith("NDArray")]
        for argument, name in ((argument, name) for argument in arrays for name in ABUSES):
            function.body.insert(0, ast.parse(f"{argument} = abuse({name!r}, {argument})").body[0])
            yield function.name, f"{argument} {name}"
            del function.body[0]


class Mutant:
    def __init__(self, module, tree):
        self.functions = {**vars(module), "abuse": abuse}
        exec(compile(ast.fix_missing_locations(tree), "mutant", "exec"), self.functions)

    def call(self, spec, arguments, cotangents=None):
        given = copy.deepcopy(arguments)
        try:
            signal.alarm(5)
            outputs = {name: np.asarray(a) for name, a in named(self.functions[spec.name](**given)).items()}
        except Exception as error:
            return Answer("raised", exception=type(error).__name__)
        finally:
            signal.alarm(0)
        if any(array.dtype.kind not in "biuf" for array in outputs.values()):
            return Answer("malformed")
        arrays = [name for name, value in arguments.items() if isinstance(value, np.ndarray)]
        return Answer(
            "returned", outputs, [name for name in arrays if given[name].tobytes() != arguments[name].tobytes()]
        )


def main():
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
    specs = registry.load().specs
    tried = survived = 0
    for name in sys.argv[1:] or ["packing", "batching", "masking", "recurrent", "bert"]:
        module = importlib.import_module(f"tensorparity_numpy.{name}")
        tree = ast.parse(Path(module.__file__).read_text())
        own = [node.name for node in tree.body if isinstance(node, ast.FunctionDef) and node.name in specs]
        for function, change in mutants(tree):
            cases = [i for spec in ([function] if function in own else own[::-1]) for i in instances(specs[spec])]
            cases = [i for i in cases if i.case.kind in ("value", "invalid") and i.dtype != "bfloat16"]
            mutant = Mutant(module, tree)
            tried += 1
            if all(SpecCaseRun(case, 0, mutant).outcome(diagnose=False).status == "pass" for case in cases):
                survived += 1
                print(f"{function}: {change}", flush=True)
    print(f"{tried - survived} of {tried} mutants were caught.")


if __name__ == "__main__":
    main()
