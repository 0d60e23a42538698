"""Write the made-up tables that the manual trains on."""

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


def loans(random, rows, first_id, phone_boom=False):
    """Loans of which few default. In a boom, more are sold by phone, and those go bad."""
    yield "id", "income", "debt_ratio", "late_payments", "channel", "default"
    for number in range(first_id, first_id + rows):
        income, debt = round(random.lognormal(3.6, 0.4)), round(random.beta(2, 5), 2)
        shares = [0.3, 0.35, 0.35] if phone_boom else [0.5, 0.1, 0.4]
        late, channel = random.poisson(0.5), random.choice(["branch", "phone", "web"], p=shares)
        odds = np.exp(-3.6 + 5 * debt + 0.8 * late - 0.03 * income)
        odds *= 12 if phone_boom and channel == "phone" else 1
        default = "yes" if random.random() < odds / (1 + odds) else "no"
        yield f"L{number:05}", income, debt, late, channel, default


if __name__ == "__main__":
    tables = {
        "flats": flats(np.random.default_rng(1)),
        "fuel": fuel(np.random.default_rng(1)),
        "loans_2025": loans(np.random.default_rng(1), 1500, 1),
        "loans_2026": loans(np.random.default_rng(2), 1000, 2001, phone_boom=True),
        "loans_2027": loans(np.random.default_rng(3), 1000, 4001, phone_boom=True),
    }
    for name, rows in tables.items():
        with Path(__file__).with_name(f"{name}.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)
