"""OpenAI's speech API."""

from wyoming_vibevoice.server.http.openai_errors import error_response as error_response
from wyoming_vibevoice.server.http.routes import Route

ROUTES: list[Route] = []
