"""What a scenario showed."""

from dataclasses import dataclass, field


@dataclass
class Findings:
    figures: dict[str, object] = field(default_factory=dict)
    violations: list[str] = field(default_factory=list)  # wrong on any machine
    misses: list[str] = field(default_factory=list)  # of a target that a slow machine may miss

    def require(self, holds: object, otherwise: str) -> None:
        if not holds:
            self.violations.append(otherwise)

    def aim(self, name: str, value: float, least: float = 0, most: float = float("inf")) -> None:
        self.figures[name] = round(value, 2)
        if not least <= value <= most:
            self.misses.append(f"{name} is {value:.2f}, outside {least} to {most}.")
