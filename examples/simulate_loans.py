"""Write the simulated example file. Usage: python simulate_loans.py loans.csv"""

import csv
import sys

import numpy as np

N_ROWS = 1000
HOUSING = {"mortgage": 0.0, "own": -0.6, "rent": 0.7}


def simulate(path: str) -> None:
    rng = np.random.default_rng(1)
    age = rng.integers(21, 71, N_ROWS)
    income = rng.lognormal(np.log(45_000), 0.4, N_ROWS).round(-2).astype(int)
    balance = rng.gamma(4, 1500, N_ROWS).round().astype(int)
    housing = rng.choice(list(HOUSING), N_ROWS, p=[0.4, 0.2, 0.4])
    log_odds = -2.0 - 0.02 * age - 3e-5 * income + 4.5e-4 * balance
    log_odds += [HOUSING[kind] for kind in housing]
    default = np.where(rng.logistic(size=N_ROWS) < log_odds, "yes", "no")
    with open(path, "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["age", "income", "balance", "housing", "default"])
        writer.writerows(zip(age, income, balance, housing, default, strict=True))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    simulate(sys.argv[1])
