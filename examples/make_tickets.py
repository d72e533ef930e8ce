"""Write the example's two files: made-up support tickets, whose wording changes over a year."""

import csv
import random
from pathlib import Path

# For each team: words of last year, words of both years, and words of this year.
WORDS = {
    "billing": (
        "cheque invoice statement overcharged receipt postage",
        "refund payment charged price",
        "subscription renewal wallet coupon upgrade trial",
    ),
    "delivery": (
        "postman parcel depot signature catalogue van",
        "late address missing arrived",
        "locker courier tracking pickup doorstep slot",
    ),
    "technical": (
        "website browser desktop printer download toolbar",
        "password error broken frozen",
        "app phone update notification fingerprint sync",
    ),
}
FILLER = "hello please help my order again today still thanks urgent question about yesterday"


def ticket(rng: random.Random, this_year: bool) -> tuple[str, int, str, str]:
    team = rng.choice(list(WORDS))
    words = rng.sample(FILLER.split(), 3)
    for _ in range(5):
        old, both, new = WORDS[team if rng.random() < 0.8 else rng.choice(list(WORDS))]
        words.append(
            rng.choice((both if rng.random() < 0.2 else new if this_year else old).split())
        )
    rng.shuffle(words)
    channel = rng.choices(["email", "phone", "chat"], [1, 1, 4] if this_year else [4, 3, 1])[0]
    return channel, round(rng.lognormvariate(3 + this_year / 2, 0.6)), " ".join(words), team


def main() -> None:
    rng = random.Random(0)
    for name, first, labelled in (("last_year", 1000, 300), ("this_year", 2000, 45)):
        with Path(__file__).with_name(f"{name}.csv").open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["ticket", "channel", "amount", "message", "team"])
            for number in range(300):
                *features, team = ticket(rng, name == "this_year")
                label = team if number < labelled else ""
                writer.writerow([f"T{first + number}", *features, label])


if __name__ == "__main__":
    main()
