"""The campaign file that `specloop run` reads, and what the run returns."""

from typing import Self

from pydantic import ConfigDict, Field, model_validator

from specloop.schemas.base import Location, Record, Settings
from specloop.schemas.twodes import FitResult, TwoDSettings
from specloop.schemas.xas import XasResult, XasSettings


class CampaignFile(Settings):
    out: Location
    """The campaign folder. By default it is named after the file, and lies beside it."""
    twodes: TwoDSettings | None = Field(None, alias="2des")
    xas: XasSettings | None = None

    @model_validator(mode="after")
    def _has_a_half(self) -> Self:
        if self.twodes is None and self.xas is None:
            raise ValueError("there is nothing to run; add a [2des] or an [xas] table")
        return self


class CampaignResult(Record):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    twodes: FitResult | None = Field(None, alias="2des")
    xas: XasResult | None = None


class DemoResult(CampaignResult):
    """With the true values, which the loops never saw."""

    true_2des_error_percent: float
    true_reorganisation_energy_cm1: float
    true_xas_error_percent: float
