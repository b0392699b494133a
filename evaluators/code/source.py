"""What can be learnt of a user's source without running it."""

import ast
from collections.abc import Collection

from tracegrade.evaluators.evaluator import Unusable


def unusable(line: int | None, message: str) -> Unusable:
    return Unusable("source", f"Line {line}: {message}" if line else message)


class Source:
    def __init__(self, text: str) -> None:
        """Raises `Unusable`."""
        tree = _parse(text)
        nodes = list(ast.walk(tree))
        self.text = text
        self.attribute_names = frozenset(node.attr for node in nodes if isinstance(node, ast.Attribute))
        self.imports = {
            ast.unparse(node): node.lineno for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)
        }
        self._evaluate = _evaluate_in(tree)

    def keywords(self, required: Collection[str], optional: Collection[str]) -> list[str]:
        """The names on offer that `evaluate` takes after its first parameter. Raises `Unusable`."""
        line, signature = self._evaluate.lineno, self._evaluate.args
        positional = [each.arg for each in (*signature.posonlyargs, *signature.args)]
        if not positional:
            raise unusable(line, "evaluate needs a first parameter, for what is being evaluated.")
        if len(signature.posonlyargs) > 1:
            raise unusable(line, "Only the first parameter of evaluate may come before '/'.")
        named = [*positional[1:], *(each.arg for each in signature.kwonlyargs)]
        without_default = positional[1 : len(positional) - len(signature.defaults)] + [
            each.arg for each, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if not default
        ]
        offered = [*required, *optional]
        for name in without_default:
            if name not in offered:
                choices = ", ".join(offered)
                raise unusable(line, f"evaluate takes '{name}'. Declare it in params, or choose from: {choices}.")
        taken = [name for name in offered if name != positional[0] and (signature.kwarg or name in named)]
        for name in required:
            if name not in taken:
                raise unusable(line, f"The param '{name}' is declared. Add it to evaluate, after the first parameter.")
        return taken


def _parse(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError as error:
        raise unusable(error.lineno, f"SyntaxError: {error.msg}") from None
    except ValueError as error:
        raise unusable(None, f"The source is not Python text: {error}") from None
    except (RecursionError, MemoryError):
        raise unusable(None, "The source is nested too deeply.") from None


def _evaluate_in(tree: ast.Module) -> ast.FunctionDef:
    for node in reversed(tree.body):
        match node:
            case ast.FunctionDef(name="evaluate"):
                return node
            case ast.AsyncFunctionDef(name="evaluate"):
                raise unusable(node.lineno, "Write evaluate with def, not async def.")
    raise unusable(None, "The source needs a top-level function named evaluate, as in: def evaluate(trace):")
