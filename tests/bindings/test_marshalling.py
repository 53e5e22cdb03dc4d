"""Every driver and runtime function, called through a library that records what arrives."""

import json
import re
import sys
from pathlib import Path

import pytest

from codegen.model import Named, pointee
from support import recorder
from support.calls import SINGLE, CaseMaker

WORKER = Path(recorder.__file__).with_name("call_worker.py")


class Harness:
    def __init__(self, model, library, path):
        self.model, self.path, self.module = model, path, library.name
        self.maker = CaseMaker(model, library)
        self.status = Named(library.status)
        # The recording runtime needs a true answer from this one before it can be loaded.
        skipped = ("cudaRuntimeGetVersion",)
        functions = [f for f in model.functions.values() if not f.inline and f.symbol not in skipped]
        self.cases = [self.maker.case(function) for function in functions]

    def run(self, calls, python=sys.executable):
        arguments = [self.module, str(self.path)]
        done = recorder.run(WORKER, self.path.parent, python=python, arguments=arguments, stdin=json.dumps(calls))
        return json.loads(done.stdout)

    def returns_status(self, case):
        return self.model.functions[case.name].signature.result == self.status

    def each(self, *role_names):
        for case in self.cases:
            for role in case.roles:
                if role.name in role_names:
                    yield case, role, self.maker.style.parameter_name(role.parameter.name)

    def assert_all_refused(self, mistakes, error, at_least):
        """Each mistake must raise, naming the function, before the library is called."""
        assert len(mistakes) >= at_least[self.module]
        outcomes = self.run([case.call(arguments=changed) for case, changed in mistakes])
        accepted = [
            (case.name, changed, outcome)
            for (case, changed), outcome in zip(mistakes, outcomes, strict=True)
            if error not in outcome.get("raised", ()) or outcome["received"] or case.name not in outcome["message"]
        ]
        assert accepted == []


@pytest.fixture(scope="module", params=["driver", "runtime"])
def harness(request, models, libraries, recording_driver, tmp_path_factory):
    model, path = models[request.param], recording_driver
    if request.param == "runtime":
        path = tmp_path_factory.mktemp("runtime") / f"libcudart.so.{model.version // 1000}"
        special = {"cudaRuntimeGetVersion": f"*runtimeVersion = {model.version}; return 0;"}
        path = recorder.build(model, libraries["runtime"], path, special=special)
    return Harness(model, libraries[request.param], path)


@pytest.mark.parametrize("by_keyword", [False, True])
def test_every_function_passes_its_arguments_and_returns_its_outputs(harness, by_keyword):
    outcomes = harness.run([case.call(by_keyword=by_keyword) for case in harness.cases])
    assert len(outcomes) > 300
    wrong = []
    for case, outcome in zip(harness.cases, outcomes, strict=True):
        expected = ["|".join([case.symbol, *case.received])]
        outputs = outcome.get("result", [None])[1:]
        if outcome["received"] != expected or (harness.returns_status(case) and outputs != case.outputs):
            wrong.append((case.name, expected, case.outputs, outcome))
    assert wrong == []


def test_a_failure_gives_the_status_and_none_for_each_output(harness):
    cases = [case for case in harness.cases if harness.returns_status(case)]
    for case, outcome in zip(cases, harness.run([case.call(status=1) for case in cases]), strict=True):
        status, *outputs = outcome["result"]
        explains = [role for role in case.roles if role.options.get("on_failure")]
        assert status == {harness.status.name: 1}
        assert (len(outputs), len([o for o in outputs if o is not None])) == (len(case.outputs), len(explains)), (
            case.name
        )


def test_a_status_from_a_newer_library_is_returned(harness):
    (outcome,) = harness.run([harness.cases[5].call(status=31337)])
    assert outcome["result"][0] == {harness.status.name: 31337}


# Where NVIDIA's package does something else, and why ours does not.
DELIBERATE = {
    "cuTexRefGetBorderColor": "it has room for one float of the four",
    "cuTexRefSetBorderColor": "it passes one float of the four",
    "cuStreamAddCallback": "it wraps even C callbacks in a trampoline",
    "cuDeviceRegisterAsyncNotification": "it wraps even C callbacks in a trampoline",
    "cudaStreamAddCallback": "it wraps even C callbacks in a trampoline",
    "cudaDeviceRegisterAsyncNotification": "it wraps even C callbacks in a trampoline",
    "cuLogsRegisterCallback": "it wraps even C callbacks in a trampoline",
}


def test_the_peer_passes_and_returns_the_same(harness, matching_peer):
    cases = [case for case in harness.cases if case.name not in DELIBERATE]
    calls = [case.call() for case in cases]
    compared = [(c.name, a, b) for c, a, b in zip(cases, harness.run(calls), harness.run(calls, matching_peer)) if b]  # noqa: B905
    assert len(compared) > {"driver": 500, "runtime": 300}[harness.module]
    assert [str(entry) for entry in compared if entry[1] != entry[2]] == []


def test_a_write_past_any_output_is_noticed(harness):
    """Every other test here runs with guard bytes around the outputs. This shows that they can fail."""
    calls = [
        case.call(writes=[count + (i == index) for i, count in enumerate(case.writes)])
        for case, role, _ in harness.each("out", "out_list")
        if harness.model.scalar(pointee(role.parameter.type))
        for index in [case.roles.index(role)]
    ]
    assert len(calls) > 60
    assert [
        c["name"] for c, o in zip(calls, harness.run(calls), strict=True) if "wrote outside" not in o.get("message", "")
    ] == []


def test_a_count_above_the_list_is_refused(harness):
    mistakes = [
        (case, {name: f"[{case.arguments[name]}][0][:1]"})
        for case, role, name in harness.each("list", "option_values")
        if not SINGLE.search(case.name) and " - " not in role.options.get("needs", "")
    ]
    harness.assert_all_refused(mistakes, "RuntimeError", {"driver": 60, "runtime": 40})


def test_a_list_item_of_the_wrong_type_is_refused(harness):
    mistakes = [(case, {name: f"[{item}] * 4"}) for case, _, name in harness.each("list") for item in ("{}", "m")]
    harness.assert_all_refused(mistakes, "TypeError", {"driver": 120, "runtime": 80})


def test_a_short_buffer_is_refused(harness):
    sized = [(case, name) for case, role, name in harness.each("address") if role.options.get("needs")]
    harness.assert_all_refused(
        [(c, {n: "bytearray(1)"}) for c, n in sized], "ValueError", {"driver": 10, "runtime": 50}
    )


def test_a_read_only_or_strided_destination_is_refused(harness):
    written = [(case, name) for case, role, name in harness.each("address") if role.options.get("written")]
    mistakes = [(case, {name: "memoryview(bytes(64))"}) for case, name in written]
    harness.assert_all_refused(mistakes, "ValueError", {"driver": 5, "runtime": 20})
    mistakes = [(case, {name: "memoryview(bytearray(64))[::2]"}) for case, name in written]
    harness.assert_all_refused(mistakes, "BufferError", {"driver": 5, "runtime": 20})


def test_an_integer_out_of_range_is_refused(harness):
    mistakes = []
    for case, role, name in harness.each("value"):
        if (scalar := harness.model.scalar(role.parameter.type)) and not scalar.floating:
            bits = 8 * scalar.size - scalar.signed
            takes_negative = scalar.signed or harness.model.enum(role.parameter.type)
            mistakes += [(case, {name: f"2**{bits}"}), (case, {name: f"-(2**{bits}) - 1" if takes_negative else "-1"})]
    harness.assert_all_refused(mistakes, "OverflowError", {"driver": 1000, "runtime": 600})


def test_a_handle_of_another_kind_is_refused(harness):
    mistakes = [
        (case, {name: wrong})
        for case, _, name in harness.each("value")
        if re.match(r"m\.(CU|cuda)\w+\(", case.arguments[name])
        for wrong in ("d.CUlinkState(8)" if "Link" not in case.name else "d.CUevent(8)", "d.CUresult(1)", "'8'")
    ]
    harness.assert_all_refused(mistakes, "TypeError", {"driver": 1300, "runtime": 700})


def test_text_with_an_embedded_nul_is_refused(harness):
    mistakes = [(case, {name: text}) for case, _, name in harness.each("text", "image") for text in (r"b'abcd\0e'",)]
    harness.assert_all_refused(mistakes, "ValueError", {"driver": 15, "runtime": 6})
