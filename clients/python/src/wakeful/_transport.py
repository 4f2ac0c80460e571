"""Turns the requests of a model SDK into a wake's effects."""

import httpx2

from ._lease import Lease

# These describe the bytes on the wire, and the body is handed on decoded.
_FRAMING_HEADERS = ("content-encoding", "content-length", "transfer-encoding")


class ModelTransport(httpx2.AsyncBaseTransport):
    """Sends on only a request's route and body, so an SDK's own credentials and timeouts play no part."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = str(request.url.copy_with(query=None))
        if request.method != "POST" or not url.startswith(self._lease.url + "/model/"):
            # An SDK shows the text of a refusal, but would report an exception as "Connection error".
            message = (
                "wake.http_client only posts to the wake's model: "
                "set the SDK's base_url to wake.anthropic_base_url or wake.openai_base_url"
            )
            return httpx2.Response(400, json={"error": {"type": "invalid_request_error", "message": message}})

        response = await self._lease.effect(
            url.removeprefix(self._lease.url),
            await request.aread(),
            request.headers.get("wakeful-effect-key"),
            quiet=request.headers.get("wakeful-quiet") == "true",
        )
        # The response itself refers to a request that holds the API key.
        headers = [(name, value) for name, value in response.headers.items() if name not in _FRAMING_HEADERS]
        return httpx2.Response(response.status_code, headers=headers, stream=httpx2.ByteStream(response.content))
