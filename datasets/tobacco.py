"""California's Proposition 99: Abadie, Diamond and Hainmueller (2010); sales from Orzechowski and Walker."""

import warnings
from typing import Any

from noflite.benchmark import Dataset, Replication, Source
from noflite.observed import Observed

from .fetching import File, fetch_all

_ORIGINS = (
    "https://raw.githubusercontent.com/tom-beer/Synthetic-Control-Examples"
    "/e520f5169b5432271c6049f6e8e53cb74b478236/Data",
)
_SALES = File("tobacco/prop99.csv", _ORIGINS)
_STATES = File("tobacco/smoking.rda", _ORIGINS)
_LEFT_OUT = ("AK", "AZ", "DC", "FL", "HI", "MA", "MD", "MI", "NJ", "NY", "OR", "WA")  # as in the paper
_COVARIATES = ["lnincome", "age15to24", "retprice", "beer", "year"]
_YEARS = (1970, 2000)
_FIRST_TREATED_YEAR = 1989


class Tobacco(Dataset):
    """Packs of cigarettes sold per person in 39 states, 1970 to 2000. California is treated from 1989.

    A row is one state in one year. The data are real, so there is no truth, and there are no test rows.
    """

    def __len__(self) -> int:
        return 1

    def fetch(self, replications: list[int], *, download: bool = True) -> dict[str, Source]:
        """Fetch the file of sales and that of the states' covariates."""
        return fetch_all([_SALES, _STATES], download=download)

    def load(self, replication: int) -> Replication:
        """Read the one replication."""
        import pandas as pd

        x = _covariates()
        with _SALES.reading() as path:
            sales = pd.read_csv(path)
            sales = sales[sales["SubMeasureDesc"] == "Cigarette Consumption (Pack Sales Per Capita)"]
            sales = sales[sales["Year"].between(*_YEARS) & ~sales["LocationAbbr"].isin(_LEFT_OUT)]
            sales = sales.sort_values(["LocationDesc", "Year"])  # the other file numbers the states in this order
            treated = (sales["LocationAbbr"] == "CA") & (sales["Year"] >= _FIRST_TREATED_YEAR)
            table = Observed.checked(x.to_numpy(float), sales["Data_Value"], treated)
        return Replication(table, test_x=table.x[:0], truth=None)


def _covariates() -> Any:
    """Read a data frame in order of state and year. A gap takes the state's last earlier value, or else its next."""
    import rdata

    # rdata warns of R classes that it reads as plain data.
    with _STATES.reading() as path, warnings.catch_warnings(action="ignore"):
        states = rdata.read_rda(path)["smoking"].sort_values(["state", "year"])
        return states[_COVARIATES].groupby(states["state"]).transform(lambda part: part.ffill().bfill())
