"""What all of the Plan's sections share."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Role = Literal["control-plane", "worker"]
API_PORT = 6443


class Frozen(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)
