"""The settings of the kafka source."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SecretStr, field_validator

from fairwatch.plugin import Duration, Options

FIXED_SETTINGS = {
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "auto.offset.reset": "error",
    "enable.partition.eof": "true",
    "isolation.level": "read_committed",
    "allow.auto.create.topics": "false",
}
_SECRET_NAME = re.compile(r"password|secret|passphrase|key\.pem|jaas|oauthbearer\.config")


def _split(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_split), Field(min_length=1)]


class KafkaOptions(Options):
    brokers: Names
    topic: Names
    # In the other order, plain text would become a secret too.
    settings: dict[str, str | SecretStr] = Field(default_factory=dict)
    timeout: Duration = Field(default=timedelta(seconds=15), ge=timedelta(seconds=1), le=timedelta(hours=1))

    @field_validator("settings", mode="before")
    @classmethod
    def _as_text(cls, settings: Any) -> Any:
        if not isinstance(settings, dict):
            return settings
        texts: dict[str, SecretStr | str] = {}
        for name, value in settings.items():
            if name in FIXED_SETTINGS:
                raise ValueError(f"{name} cannot be set: reading each message once depends on it")
            if name in ("bootstrap.servers", "metadata.broker.list"):
                raise ValueError(f"write {name} as `brokers`, beside `topic`")
            if not isinstance(value, str | int | float):
                raise ValueError(f"{name} needs one plain value")
            text = str(value).lower() if isinstance(value, bool) else str(value)
            texts[name] = SecretStr(text) if _SECRET_NAME.search(str(name)) else text
        return texts
