"""Takes one barrier, wait, fence or atomic at a time out of the PTX that a test loads."""

import re
import signal

from cuda import sim
from support import hopper, ptx_device
from support.device import Failed, for_this_driver, own_context

_PLAIN = (
    r"(?:bar|barrier)(?:\.cta|\.warp)?\.sync|membar|fence|cp\.async(?:\.bulk)?\.wait_\w+|wgmma\.(?:fence|wait_group)"
)
_STATEMENT = re.compile(
    rf"(?<![\w.])(?P<guard>@!?[%\w]+\s+)?(?P<name>(?:{_PLAIN}|mbarrier\.(?:try|test)_wait|atom|red)(?:\.[\w:]+)*)"
    r"(?P<operands>(?:\s[^;]*)?);"
)
_OPERATIONS = ("add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec")


def _without_atomicity(guard, name, operands):
    """Return a load, the operation and a store."""
    kind, *modifiers, element = name.split(".")
    space = "".join(f".{each}" for each in modifiers if each.startswith(("global", "shared")))
    (operation,) = set(modifiers) & set(_OPERATIONS)
    result, address, *values = [each.strip() for each in ("_," * (kind == "red") + operands).split(",")]
    bits = f"b{element[1:]}"
    computed = {
        "exch": f"mov.{bits} new, {values[0]};",
        "cas": f"setp.eq.{bits} is, old, {values[0]}; selp.{bits} new, {values[-1]}, old, is;",
        "inc": f"setp.ge.u32 is, old, {values[0]}; add.u32 new, old, 1; selp.u32 new, 0, new, is;",
        "dec": f"sub.u32 new, old, 1; min.u32 new, new, {values[0]};",
    }.get(operation, f"{operation}.{element} new, old, {values[0]};")
    returned = "" if result == "_" else f"{guard}mov.{bits} {result}, old;"
    steps = f"{guard}ld{space}.{bits} old, {address}; {computed} {guard}st{space}.{bits} {address}, new; {returned}"
    return f"{{ .reg .{bits} old, new; .reg .pred is; {steps} }}"


def _taken_out(statement):
    guard, name, operands = statement["guard"] or "", statement["name"], statement["operands"]
    if name.startswith(("atom", "red")):
        return _without_atomicity(guard, name, operands)
    if name.startswith("mbarrier"):
        return f"{guard}setp.eq.u32 {operands.partition(',')[0]}, 0, 0;"
    return ""


def _give_up(*_):
    raise TimeoutError


def outcomes(test, only=None):
    """Run `test` as it is, and then once for each statement, or each one in `only`.

    Return each statement's number, name and outcome: "reported", "hangs", "wrong" or "right".
    """
    chosen, names = None, []

    def load(text):
        text = re.sub(r"//.*", "", for_this_driver(text).decode())
        statements = list(_STATEMENT.finditer(text))
        names[:] = [each["name"] for each in statements]
        if chosen is not None:
            text = (
                text[: statements[chosen].start()] + _taken_out(statements[chosen]) + text[statements[chosen].end() :]
            )
        return text.encode()

    def outcome():
        sim.take_warnings()
        signal.alarm(30)
        try:
            with own_context():
                test()
        except Failed as failure:
            assert "Load" not in failure.call, failure
            return "reported"
        except TimeoutError:
            return "hangs"
        except AssertionError:
            return "reported" if set(sim.take_warnings()) - usual else "wrong"
        finally:
            signal.alarm(0)
        return "reported" if len(sim.take_warnings()) > len(usual) else "right"

    signal.signal(signal.SIGALRM, _give_up)
    hopper.for_this_driver = ptx_device.for_this_driver = load
    with own_context():
        test()
    usual, found = set(sim.take_warnings()), []
    for chosen in range(len(names)) if only is None else only:
        found.append((chosen, names[chosen], outcome()))
    return found
