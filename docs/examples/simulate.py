"""Writes the guide's two tables. Their customers are simulated."""

from pathlib import Path

import numpy as np
import pandas as pd


def customers(rows: int, year: int, price: float) -> pd.DataFrame:
    rng = np.random.default_rng(year)
    plan = rng.choice(["Monthly", "Yearly", "Two-year"], rows, p=[0.5, 0.3, 0.2])
    tenure, calls, paperless = rng.integers(1, 73, rows), rng.poisson(1.5, rows), rng.random(rows) < 0.6
    charge = rng.normal(price + 10 * (plan == "Monthly"), 12).round(2)
    logits = -1.6 + 1.6 * (plan == "Monthly") - 0.045 * tenure + 0.55 * calls + 0.03 * (charge - 60) + 0.3 * paperless
    return pd.DataFrame(
        {
            "Customer ID": [f"{year}-{i:04}" for i in range(1, rows + 1)],
            "Exported": pd.Timestamp(year, 1, 1) + pd.to_timedelta(rng.integers(0, 365, rows), "D"),
            "Plan": plan,
            "Payment": rng.choice(["Card", "Transfer", "Cheque", ""], rows, p=[0.5, 0.3, 0.15, 0.05]),
            "Paperless": paperless,
            "Tenure Months": tenure,
            "Monthly Charge": np.where(rng.random(rows) < 0.05, np.nan, charge),
            "Support Calls": calls,
            "Churned": np.where(rng.logistic(size=rows) < logits, "yes", "no"),
        }
    )


if __name__ == "__main__":
    customers(600, 2025, price=55).to_csv(Path(__file__).with_name("churn.csv"), index=False)
    customers(300, 2026, price=65).to_csv(Path(__file__).with_name("churn-next-year.csv"), index=False)
