"""The FastAPI service, installed as `logitserve.app`. It never imports `logitserve.training`."""
