"""Time every driver function that NVIDIA's package has too, on a driver that does nothing.

    PYTHONPATH=.:tests python benchmarks/every_function.py PEER/bin/python [PATTERN]

The arguments are those of the marshalling tests, made before the clock starts.
"""

import re
import statistics
import sys

import null_driver
from turns import on_null_driver, output

from codegen.library import load_libraries
from codegen.model import Model, Named, Pointer, pointee
from codegen.read.load import load_models
from support.calls import Case, CaseMaker

SETUP = """
from cuda.bindings import driver as d
m, filled = d, lambda cls, seed: cls()
"""
LIST_FUNCTIONS = "from cuda.bindings import driver; print(*dir(driver))"
LEFT_OUT = {
    "cuTexRefGetBorderColor": "NVIDIA's package has room for one float of the four",
    "cuTexRefSetBorderColor": "NVIDIA's package passes one float of the four",
}


def setup_and_statement(case: Case) -> tuple[str, str]:
    setup = "".join(f"; a{i} = {expression}" for i, expression in enumerate(case.arguments.values()))
    return f"f = d.{case.name}{setup}", f"f({', '.join(f'a{i}' for i in range(len(case.arguments)))})"


def give_outputs(case: Case, model: Model) -> None:
    """Make the null driver write enums and text, which NVIDIA's package would otherwise read uninitialised."""
    writes = []
    for index, role in enumerate(case.roles):
        target = pointee(role.parameter.type)
        if role.name in ("out", "in_out") and (enum := model.enum(target)):
            writes.append(f"*(int *)a{index} = {enum.members[0].value};")
        elif role.name == "out" and target == Pointer(Named("char", const=True)):
            writes.append(f'*(char **)a{index} = "text";')
    if writes:
        parameters = ", ".join(f"void *a{index}" for index in range(len(case.roles)))
        null_driver.WITH_OUTPUT[re.sub(r"_v\d+$", "", case.name)] = f"({parameters}) {{ {' '.join(writes)} return 0; }}"


def main(peer_python: str, pattern: str = "") -> None:
    model = load_models(names=["driver"])["driver"]
    maker = CaseMaker(model, next(library for library in load_libraries() if library.name == "driver"))
    in_both = set(output(peer_python, LIST_FUNCTIONS).split()) - set(LEFT_OUT)
    cases = [maker.case(f) for f in model.functions.values() if f.name in in_both and re.search(pattern, f.name)]
    for case in cases:
        give_outputs(case, model)
    ratios = {}
    with on_null_driver([sys.executable, peer_python], [SETUP, SETUP]) as contest:
        for case in cases:
            setup, statement = setup_and_statement(case)
            ratios[case.name] = contest.compare(statement, setup=setup, turns=9, number=2000).report(case.name)
    slower = [name for name, ratio in ratios.items() if ratio < 1]
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios.values())
    print(f"{len(ratios)} functions: geomean {mean:.2f} worst {worst:.2f}; {len(slower)} slower", *slower)


if __name__ == "__main__":
    main(*sys.argv[1:])
