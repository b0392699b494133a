"""How a command gives up."""

import os
from collections.abc import Mapping


class CommandError(Exception):
    """The command cannot go on. Each argument is one line of the reason, which is printed without a traceback."""

    def __init__(self, *lines: str, exit_code: int = 1) -> None:
        super().__init__(*lines)
        self.exit_code = exit_code


def bad_setting(field: str, message: str, options: Mapping[str, object]) -> CommandError:
    """Names the setting as the user gave it: some have a variable and no option."""
    variable = f"TRACEGRADE_{field.upper()}"
    is_from_variable = options.get(field) is None and os.environ.get(variable)
    name = variable if is_from_variable else f"--{field.replace('_', '-')}"
    return CommandError(f"{name}: {message}", exit_code=2)
