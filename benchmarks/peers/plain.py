"""The usual hand-written service. Its routes are async, and their return types let pydantic write the JSON."""

from operator import attrgetter
from typing import Annotated, Any

from fastapi import FastAPI
from pydantic import Field, create_model
from served_model import FIELDS, predict_rows

Row = create_model("Row", **dict.fromkeys(FIELDS, Annotated[int, Field(ge=1, le=10)]))
get_values = attrgetter(*FIELDS)
app = FastAPI()


@app.post("/predict")
async def predict_row(row: Row) -> dict[str, Any]:
    return predict_rows([get_values(row)])[0]


@app.post("/batch")
async def predict_batch(rows: list[Row]) -> list[dict[str, Any]]:
    return predict_rows(list(map(get_values, rows)))
