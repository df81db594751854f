"""The OpenAPI document, which follows the served models."""
