"""mosec, with orjson. It validates nothing. With BATCH_SIZE above 1, it gathers single requests into batches."""

import os
from operator import itemgetter
from typing import Any

import orjson
from mosec import Server, Worker
from served_model import FIELDS, predict_lean_rows, predict_rows

get_values = itemgetter(*FIELDS)
predict = predict_lean_rows if os.environ["LEAN"] == "1" else predict_rows


class PredictionWorker(Worker):
    def deserialize(self, data: bytes) -> Any:
        return orjson.loads(data)

    def serialize(self, data: Any) -> bytes:
        return orjson.dumps(data)

    def forward(self, data: Any) -> Any:
        return predict(list(map(get_values, data))) if isinstance(data, list) else predict([get_values(data)])[0]


if __name__ == "__main__":
    server = Server()
    server.append_worker(PredictionWorker, max_batch_size=int(os.environ["BATCH_SIZE"]), max_wait_time=2)
    server.run()
