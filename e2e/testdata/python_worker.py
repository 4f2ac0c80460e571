"""Run the Python SDK's own worker in the current folder, as its documentation shows."""

import asyncio
import os

import anthropic


async def main() -> None:
    client = anthropic.AsyncAnthropic()
    worker = client.beta.environments.work.worker(
        environment_id=os.environ["ANTHROPIC_ENVIRONMENT_ID"],
        environment_key=os.environ["ANTHROPIC_ENVIRONMENT_KEY"],
    )
    await worker.run()


asyncio.run(main())
