"""What the outermost middleware adds to the ASGI scope of each request."""

SERVICE_KEY = "logitserve.service"
HEADERS_KEY = "logitserve.headers"  # a dict of bytes, built once because several layers read it
