"""Decoders of requests, and encoders of responses."""
