"""The rules that all JSON request bodies follow."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticSerializationError, to_json


class Body(BaseModel):
    """Unknown fields and values of the wrong type are refused, never ignored or converted."""

    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _is_plain_json(cls, data: Any) -> Any:
        try:
            to_json(data, bytes_mode="hex")
        except PydanticSerializationError:
            raise ValueError("it is nested too deeply or holds a lone surrogate") from None
        return data
