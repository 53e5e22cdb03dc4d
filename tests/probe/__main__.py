"""Ask those questions of a family that a journal has no outcome for: python -m probe FAMILY JOURNAL."""

import importlib
import os
import sys
import traceback
from pathlib import Path

import pytest

from cuda.bindings import driver
from kit.journal import RESTART, Journal, Outcome
from support.device import start

from . import ACCEPTED, answer_of


def ask_pending(family, journal):
    """Return early when the process is not fit for the next question."""
    questions = importlib.import_module(f"probe.questions.{family}").QUESTIONS
    named = {f"{family}/{each.name}": each for each in sorted(questions, key=lambda each: each.alone or each.cold)}
    assert len(named) == len(questions), "two questions have one name"
    for number, name in enumerate(journal.pending(list(named))):
        question = named[name]
        alone = question.alone or question.cold
        if alone and number:
            return RESTART
        if not question.cold and not number:
            start()
        journal.write(name, Outcome.STARTED)
        try:
            answer = answer_of(question.ask)
            # A misuse that was let through may have done anything.
            is_fit = not alone and answer != ACCEPTED and driver.cuCtxSynchronize() == (0,)
            journal.write(name, Outcome.PASSED, answer)
        except pytest.skip.Exception as skip:
            is_fit = not alone
            journal.write(name, Outcome.SKIPPED, skip.msg)
        except Exception:
            is_fit = False
            journal.write(name, Outcome.FAILED, traceback.format_exc())
        if not is_fit:
            return RESTART
    return 0


if __name__ == "__main__":
    # Without the driver's own clean-up, which a question may have left unable to finish.
    os._exit(ask_pending(sys.argv[1], Journal(Path(sys.argv[2]))))
