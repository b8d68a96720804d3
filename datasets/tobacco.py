"""California's Proposition 99: Abadie, Diamond and Hainmueller (2010); sales from Orzechowski and Walker."""

import warnings

from noflite.benchmark import Dataset, Replication, Source
from noflite.data.observed import Observed

from .fetching import File, fetch_all

_ORIGINS = (
    "https://raw.githubusercontent.com/tom-beer/Synthetic-Control-Examples"
    "/e520f5169b5432271c6049f6e8e53cb74b478236/Data",
)
_SALES, _STATES = (File(f"tobacco/{name}", _ORIGINS) for name in ("prop99.csv", "smoking.rda"))
_LEFT_OUT = ("AK", "AZ", "DC", "FL", "HI", "MA", "MD", "MI", "NJ", "NY", "OR", "WA")
_COVARIATES = ["lnincome", "age15to24", "retprice", "beer", "year"]


class Tobacco(Dataset):
    """Packs sold per person in 39 states, 1970-2000. California is treated from 1989. It is real, so has no truth."""

    def __len__(self) -> int:
        return 1

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        return fetch_all([_SALES, _STATES], download=download)

    def load(self, replication: int) -> Replication:
        import pandas as pd
        import rdata

        with _STATES.reading() as path, warnings.catch_warnings(action="ignore"):  # of R classes that it reads as plain
            states = rdata.read_rda(path)["smoking"].sort_values(["state", "year"])
            x = states[_COVARIATES].groupby(states["state"]).transform(lambda part: part.ffill().bfill())
        with _SALES.reading() as path:
            sales = pd.read_csv(path)
            sales = sales[sales["SubMeasureDesc"] == "Cigarette Consumption (Pack Sales Per Capita)"]
            sales = sales[sales["Year"].between(1970, 2000) & ~sales["LocationAbbr"].isin(_LEFT_OUT)]
            sales = sales.sort_values(["LocationDesc", "Year"])  # the other file numbers the states in this order
            treated = (sales["LocationAbbr"] == "CA") & (sales["Year"] >= 1989)
            table = Observed.checked(x.to_numpy(float), sales["Data_Value"], treated)
        return Replication(table, table.x[:0], None)
