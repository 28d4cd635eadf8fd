"""The JSON API, with the health check, the metrics and the OpenAPI document."""
