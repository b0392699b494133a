"""What `evaluate` may return, and the outcome that it stands for."""

from typing import Any

from tracegrade.evaluators.outcomes import Failure, Outcome, Score, Skip

# Runs in the sandbox before the user's source. It has no static methods, but a plain function in a class serves.
# `_brief` cuts the returned value down there, so that a huge one never reaches this process.
PRELUDE = """
def skip(reason):
    return {"skip": reason}

class EvalResult:
    def __init__(self, score, explanation=None, passed=None):
        self.score, self.explanation, self.passed = score, explanation, passed

    def skip(reason):
        return {"skip": reason}

def _brief(value, EvalResult=EvalResult, isinstance=isinstance, repr=repr, len=len, dict=dict, str=str,
           numbers=(bool, int, float)):
    def plain(item):
        if isinstance(item, str):
            return item[:8000]
        return item if item is None or isinstance(item, numbers) else [repr(item)[:200]]

    if isinstance(value, EvalResult):
        value = {"score": value.score, "explanation": value.explanation, "passed": value.passed}
    if isinstance(value, dict) and len(value) <= 3:
        return {repr(key)[:200] if not isinstance(key, str) else key[:200]: plain(value[key]) for key in value}
    return plain(value)
"""

_FORMS = "Return a number from 0 to 1, a bool, EvalResult(score, explanation, passed), a dict of those, or skip(why)."


def outcome_of(returned: Any, threshold: float) -> Outcome:
    """`returned` is what `_brief` gave, in which a list holds the printed form of a value that has no use here."""
    fields = returned if isinstance(returned, dict) else {"score": returned}
    match {"explanation": None, "passed": None} | fields:
        case {"skip": str(why)} if len(fields) == 1:
            return Skip("skipped_by_code", why)
        case {
            "score": int() | float() as score,
            "explanation": str() | None as explanation,
            "passed": bool() | None as passed,
            **others,
        } if 0 <= score <= 1 and not others:
            if passed is None:
                passed = score if isinstance(score, bool) else score >= threshold
            return Score(float(score), passed, explanation or f"evaluate returned {score}.")
    return Failure("evaluator_failed", f"evaluate returned {_shown(returned)}. {_FORMS}")


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, int) and value.bit_length() > 600:  # Python refuses to print the longest
        return "a huge number"
    return str(value[0]) if isinstance(value, list) else repr(value)[:200]
