"""Write the made-up tables that the README and the tutorial train on."""

import csv
from pathlib import Path

import numpy as np


def flats(random, rows=300):
    """Monthly rents, with a category, a boolean and some gaps."""
    premiums = {"Centre": 210, "Harbour": 120, "Hillside": 40, "Outskirts": -90}
    yield "area", "rooms", "district", "built", "balcony", "rent"
    for _ in range(rows):
        area = round(random.lognormal(4.1, 0.35))
        rooms = max(1, round(area / 24 + random.normal(0, 0.5)))
        district, built = random.choice(list(premiums)), random.integers(1950, 2025)
        balcony = random.random() < 0.4
        rent = 180 + 9.5 * area + 25 * rooms + premiums[district] + 1.5 * (built - 1950)
        rent += 45 * balcony + random.normal(0, 60)
        known = built if random.random() > 0.08 else ""
        yield area, rooms, district, known, str(balcony).lower(), 5 * round(rent / 5)


def fuel(random, rows=30):
    """Litres per 100 km against km/h: a parabola, under noise of standard deviation 0.5."""
    yield "speed", "litres"
    for speed in random.choice(np.arange(20, 141), rows, replace=False):
        yield speed, round(4.8 + ((speed - 70) / 35) ** 2 + random.normal(0, 0.5), 1)


if __name__ == "__main__":
    for table in (flats, fuel):
        with Path(__file__).with_name(f"{table.__name__}.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(table(np.random.default_rng(1)))
