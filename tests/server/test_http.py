import aiohttp
import pytest

from wyoming_vibevoice.server.http.app import serve_http
from wyoming_vibevoice.settings import Address


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:7860"}, 200),
        ({"Host": "[::1]:7860", "Origin": "http://[::1]:7860"}, 200),
        ({"Host": "site.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Origin": "http://site.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
async def test_health_answers_this_machine_but_no_web_page(speaker, headers, status):
    async with (
        serve_http(speaker.roster, Address("127.0.0.1", 0)) as address,
        aiohttp.ClientSession() as session,
        session.get(f"http://{address}/health", headers=headers) as response,
    ):
        assert response.status == status
