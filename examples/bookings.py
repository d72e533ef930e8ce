"""Write made-up hotel bookings for docs/monitor.md: python examples/bookings.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

rng = np.random.default_rng(0)


def bookings(first_day: str, days: int, count: int, strict_deposits: bool = True) -> pa.Table:
    booked = np.datetime64(first_day) + np.sort(rng.integers(days, size=count))
    lead_time, price = rng.gamma(2, 40, count).round(), rng.normal(110, 25, count).round(2)
    deposit = rng.choice(["none", "paid"], count, p=[0.7, 0.3])
    guest = rng.choice(["business", "family", "group"], count, p=[0.5, 0.4, 0.1])
    risk = (lead_time - 60) / 25 + (price - 110) / 40 - 1.5 * (guest == "business")
    risk += (deposit == "paid") * (-5 if strict_deposits else 2)
    return pa.table(
        {
            "booking": [f"{first_day[:7]}/{number:04}" for number in range(count)],
            "booked": booked,
            "lead_time": lead_time,
            "price": price,
            "deposit": deposit,
            "guest": guest,
            "cancelled": np.where(risk + rng.logistic(size=count) > 0, "yes", "no"),
        }
    )


def main(folder: Path) -> None:
    january, february = bookings("2026-01-01", 31, 600), bookings("2026-02-01", 28, 600)
    # From March on, a deposit is paid back.
    march, april = (bookings(f"2026-0{month}-01", 30, 600, False) for month in (3, 4))
    stuck = february.set_column(4, "deposit", pa.array(["none"] * len(february)))
    tables = {
        "history": bookings("2025-01-01", 365, 4000),
        "january": january.drop_columns("cancelled"),
        "outcomes": january.select(["booking", "cancelled"]).take(rng.permutation(600)[:100]),
        "february": stuck.drop_columns("cancelled"),
        "march": march,
        "april": april.drop_columns("cancelled"),
    }
    folder.mkdir()
    for name, table in tables.items():
        pyarrow.csv.write_csv(table, folder / f"{name}.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
