"""How a command gives up."""


class CommandError(Exception):
    """The command cannot go on. Each argument is one line of the reason, which is printed without a traceback."""

    def __init__(self, *lines: str, exit_code: int = 1) -> None:
        super().__init__(*lines)
        self.exit_code = exit_code
