"""The server's settings. Each is an option of `tracegrade serve`, and the variable TRACEGRADE_<NAME>."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tracegrade.api.logs import LogFormat
from tracegrade.collector.chunk_store import TraceLoader
from tracegrade.collector.mask_rules import MaskRules, compiled
from tracegrade.collector.masking import Masker, masked
from tracegrade.collector.settling import QuietTimes
from tracegrade.store.database import Database, sqlite_file
from tracegrade.store.privacy import make_private
from tracegrade.store.vault import Vault, secret_in


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TRACEGRADE_", env_ignore_empty=True, hide_input_in_errors=True)

    role: Literal["all", "collector", "worker"] = "all"
    host: str = "127.0.0.1"
    port: int = Field(4318, ge=0, le=65535)
    grpc_port: int = Field(4317, ge=0, le=65535)
    data_dir: Path = Path("tracegrade-data")
    database_url: str | None = Field(None, repr=False)
    settle_seconds: float = Field(6, ge=0, le=86400)
    orphan_seconds: float = Field(30, ge=0, le=86400)
    session_idle_seconds: float = Field(300, ge=0, le=30 * 86400)
    drift: bool = True
    secret_key: str | None = Field(None, min_length=16, repr=False)
    require_keys: bool = False
    admin_key: str | None = Field(None, min_length=16, pattern=r"^[!-~]+$", repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    log_format: LogFormat = "text"
    max_request_mib: int = Field(64, ge=1, le=256)
    max_unread_traces: int = Field(1_000_000, ge=0, le=10**9)
    session_attributes: Annotated[list[str], NoDecode] = []
    mask_keys: Annotated[list[str], NoDecode] = []
    mask_patterns: Annotated[list[str], NoDecode] = Field([], repr=False)
    retention_days: float | None = Field(None, gt=0, le=36500)
    retention_mib: int | None = Field(None, ge=16)
    public_url: str | None = Field(None, pattern=r"^https?://[^\s<>|?#@/]+(/[^\s<>|?#]*)?$", max_length=256)

    @field_validator("session_attributes", mode="before")
    @classmethod
    def _split_at_commas(cls, value: object) -> object:
        return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value

    @field_validator("mask_keys", "mask_patterns", mode="before")
    @classmethod
    def _split_rules(cls, value: object, field: ValidationInfo) -> object:
        """The option can be repeated. In the variable, commas part keys, and line ends part patterns."""
        given = [value] if isinstance(value, str) else value
        if not isinstance(given, list | tuple):
            return value
        if field.field_name == "mask_keys":
            return [key.strip() for each in given for key in each.split(",") if key.strip()]
        return [pattern for each in given for pattern in each.splitlines() if pattern.strip()]

    @field_validator("mask_keys")
    @classmethod
    def _name_something(cls, keys: list[str]) -> list[str]:
        if not all(key.strip("*") for key in keys):
            raise ValueError("A key of only * would mask every attribute")
        return keys

    @field_validator("mask_patterns")
    @classmethod
    def _compile(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            compiled(pattern)
        return patterns

    def masker(self) -> Masker:
        return MaskRules(self.mask_keys, self.mask_patterns).masked if self.mask_keys or self.mask_patterns else masked

    def where(self) -> str | Path:
        return self.database_url or self.data_dir.expanduser() / "tracegrade.db"

    def database(self) -> Database:
        return Database(self.where())

    def make_data_private(self) -> None:
        path = sqlite_file(self.where())
        names = {"secret.key", "tracegrade.db", *([path.name] if path else [])}
        for folder in (self.data_dir.expanduser(), *([path.parent] if path else [])):
            make_private(folder, names)

    def vault(self) -> Vault:
        return Vault(self.secret_key or secret_in(self.data_dir.expanduser() / "secret.key"))

    def loader(self) -> TraceLoader:
        return TraceLoader(self.session_attributes)

    def quiet_times(self) -> QuietTimes:
        return QuietTimes(self.settle_seconds, self.orphan_seconds)
