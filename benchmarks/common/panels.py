"""Real tables in which an entity has many rows, or the rows follow each other in time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.common import data
from benchmarks.common.real import LABELS, RealDraw, all_labelled
from kccadaml.datasets.real_tables import Columns, RealTable

ENTITIES = (8, 14, 20)  # labelled whole, in turn, split by split


def _panel(
    file: str,
    in_target: Callable[[Columns], Any],
    columns: str,
    classify: Callable[[Any], Any] | None = None,
) -> RealTable:
    """The label is the first column, and the entity or the time the second."""
    dataset = "wooldridge" if file.endswith(".bz2") else "islp"
    return RealTable(dataset, (file,), "", in_target, columns, classify)


def _minority(men: Columns) -> Any:
    return men["black"] + men["hisp"] > 0


_WORK = "year,educ,exper,hours,married,manuf,pub,rur,south,poorhlth"
_ROADS = "sl55,sl70plus,seatbelt,minage,bac10,unem,perc14_24,vehicmilespc,statepop"
_SCHOOLS = "lunch,enrol,ptr,rexpp,avgsal,math7"
_BIKES = "hr,workingday,weathersit,temp,hum,windspeed"

BY_ENTITY = {
    "pay": _panel("wagepan.csv.bz2", _minority, f"lwage,nr,union,{_WORK}"),
    "fares": _panel(
        "airfare.csv.bz2", lambda t: t["dist"] > 1200, "fare,id,year,dist,passen,concen"
    ),
    "road deaths": _panel(
        "driving.csv.bz2", lambda t: t["state"] > 22, f"totfatrte,state,year,{_ROADS}"
    ),
    "sunshine": _panel(
        "Bikeshare.csv",
        lambda t: t["day"] > 240,
        "weathersit,day,hr,temp,hum,windspeed,bikers",
        lambda weather: weather == "clear",
    ),
    "union": _panel("wagepan.csv.bz2", _minority, f"union,nr,lwage,{_WORK}", np.asarray),
    "crime": _panel(
        "crime4.csv.bz2",
        lambda t: t["west"] + t["central"] == 0,
        "crmrte,county,year,prbarr,prbconv,polpc,density,taxpc,pctmin80,pctymle,wmfg",
    ),
    "schools": _panel(
        "mathpnl.csv.bz2", lambda t: t["distid"] > 60000, f"math4,distid,year,{_SCHOOLS}"
    ),
    "violence": _panel(
        "prison.csv.bz2",
        lambda t: t["state"] > 22,
        "criv,state,year,black,metro,unem,incpc,polpc,pris",
        lambda rate: rate > 4.5,
    ),
}
TUNING_ENTITIES = ("pay", "fares", "road deaths", "sunshine")
BY_TIME = {
    "bikes by day": _panel("Bikeshare.csv", lambda t: t["day"] > 180, f"bikers,day,{_BIKES}"),
    "road deaths by year": _panel(
        "driving.csv.bz2", lambda t: t["year"] > 1988, f"totfatrte,year,{_ROADS}"
    ),
    "schools by year": _panel(
        "mathpnl.csv.bz2", lambda t: t["year"] > 1992, f"math4,year,{_SCHOOLS}"
    ),
    "cement by year": _panel(
        "cement.csv.bz2", lambda t: t["year"] > 1969, "ipcem,year,month,rresc,rnonc,ip"
    ),
}
PANELS = BY_ENTITY | BY_TIME


def panel_draw(name: str, seed: int, stated: bool) -> RealDraw:
    """Label whole entities, or rows of the target's earlier half. `stated` passes the flag."""
    real = PANELS[name]
    source, target = real.read(data.wheel(real.dataset))
    column, rng = real.columns.split(",")[1], np.random.default_rng(seed)
    values = target[column].to_numpy()
    if name in BY_TIME:
        scored, flags = values > np.median(values), {"time": column} if stated else {}
        shown = rng.permutation(np.flatnonzero(~scored))[: LABELS[seed % len(LABELS)]]
    else:
        entities = rng.permutation(np.unique(values))[: ENTITIES[seed % len(ENTITIES)]]
        scored, shown = ~np.isin(values, entities), np.flatnonzero(np.isin(values, entities))
        flags = {"group": column} if stated else {"id": column}
    whole = all_labelled(real, source, target, flags)
    y, truth, start = whole.y.copy(), whole.y.copy(), len(whole.y) - len(values)
    y[start + np.setdiff1d(np.arange(len(values)), shown)] = np.nan
    truth[start + np.flatnonzero(~scored)] = np.nan
    return RealDraw(replace(whole, y=y), truth)
