"""Reading the TOML file that describes a whole campaign."""

from pathlib import Path

from specloop.core.common.files import read_toml
from specloop.schemas.campaign import CampaignFile


def read_campaign_file(path: Path) -> CampaignFile:
    values = read_toml(path)
    if "out" not in map(str.lower, values):
        values["out"] = path.stem
    return CampaignFile.parse(values, path)
