"""How the service is configured. Each setting is a `LOGITSERVE_*` variable."""

import os
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from logitserve.exceptions import InputError

DEFAULT_MAX_BATCH_BYTES = 32 << 20

_PREFIX = "LOGITSERVE_"
_Key = Annotated[str, Field(pattern=r"^[!-~]+$")]
_HostPattern = Annotated[str, Field(pattern=r"^(\*|(\*\.)?[A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])$")]
_Route = Annotated[str, Field(pattern=r"^/[^{}\s]*$")]
_Origin = Annotated[str, Field(pattern=r"^(\*|https?://[^/\s]+)$")]


def _get_default_port() -> Any:
    """Vertex AI and SageMaker each name the port in a variable of their own."""
    return os.environ.get("AIP_HTTP_PORT") or os.environ.get("SAGEMAKER_BIND_TO_PORT") or "8000"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, frozen=True, allow_inf_nan=False)

    models: Path | None = None
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default_factory=_get_default_port, ge=0, le=65535)
    workers: int = Field(default=1, ge=1, le=256)
    root_path: str = Field(default="", pattern=r"^(/[A-Za-z0-9._~-]+)*$")

    default_model: str | None = None
    aip_health_route: _Route | None = Field(default=None, validation_alias="AIP_HEALTH_ROUTE")
    aip_predict_route: _Route | None = Field(default=None, validation_alias="AIP_PREDICT_ROUTE")

    allowed_hosts: Annotated[list[_HostPattern], NoDecode] = []
    api_keys: Annotated[list[_Key], NoDecode] = Field(default=[], repr=False)
    admin_keys: Annotated[list[_Key], NoDecode] = Field(default=[], repr=False)
    cors_origins: Annotated[list[_Origin], NoDecode] = []

    max_row_bytes: PositiveInt = 256 << 10
    max_batch_bytes: PositiveInt = DEFAULT_MAX_BATCH_BYTES
    max_rows: PositiveInt = 100_000
    max_waiting: PositiveInt = 16
    header_seconds: PositiveFloat = 10
    body_seconds: PositiveFloat = 60

    keep_alive_seconds: PositiveInt = 75  # Load balancers usually drop an idle connection at 60.
    drain_seconds: int = Field(default=1, ge=0)

    prediction_log: SecretStr | None = None  # A URL may hold a password.
    prediction_log_retention_days: PositiveFloat | None = None
    prediction_log_buffer_bytes: PositiveInt = 64 << 20
    prediction_log_overflow: Literal["reject", "drop"] = "reject"

    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_requests: bool = False

    @field_validator("allowed_hosts", "api_keys", "admin_keys", "cors_origins", mode="before")
    @classmethod
    def _split_list(cls, value: object) -> object:
        return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value

    # Defined after `_split_list`, so that it runs before it.
    @field_validator("models", "api_keys", "admin_keys", "prediction_log", mode="before")
    @classmethod
    def _reject_empty(cls, value: object) -> object:
        """An empty value is usually a secret or a path that failed to arrive."""
        if isinstance(value, str) and not value.replace(",", "").strip():
            raise ValueError("it is set but empty; give it a value, or unset it")
        return value

    @field_validator("root_path", mode="before")
    @classmethod
    def _strip_trailing_slash(cls, value: str) -> str:
        return value.rstrip("/")


def read_settings(options: Mapping[str, Any]) -> Settings:
    """From the environment, overruled by options of the command line."""
    known = [name.upper() for name in Settings.model_fields]
    for variable in os.environ:
        # A misspelt LOGITSERVE_API_KEYS would otherwise leave the service open.
        name = variable.upper().removeprefix(_PREFIX)
        if name != variable.upper() and name not in known and (close := get_close_matches(name, known, 1, 0.8)):
            raise InputError(f"Unknown setting {variable}. Did you mean {_PREFIX}{close[0]}?")
    try:
        return Settings(**options)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        source = f"--{name.replace('_', '-')}" if name in options else _get_variable_name(name)
        value = "" if name in ("api_keys", "admin_keys", "prediction_log") else f" {problem['input']!r}"
        raise InputError(f"{source}{value} is not valid: {problem['msg'].removeprefix('Value error, ')}.") from None


def _get_variable_name(location: str) -> str:
    """The location of a validation error is the field's name, or else its alias."""
    return _PREFIX + location.upper() if location in Settings.model_fields else location
