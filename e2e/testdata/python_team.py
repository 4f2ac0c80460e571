"""Run a team through the Python SDK with the habits of Anthropic's cookbook, and print what happens.

The argument is the user's message. Replies that do not fit the SDK's types are errors.
"""

import sys

import anthropic

MODEL = "claude-opus-5-6"

client = anthropic.Anthropic(_strict_response_validation=True)
environment = client.beta.environments.create(
    name="team",
    config={"type": "anthropic_cloud", "networking": {"type": "unrestricted"}},  # type: ignore[arg-type]
)
print("environment:", environment.config.type)

reader = client.beta.agents.create(name="reader", model=MODEL, tools=[{"type": "agent_toolset_20260401"}])
lead = client.beta.agents.create(name="lead", model=MODEL, multiagent={"type": "coordinator", "agents": [reader.id]})
case = client.beta.files.upload(file=("a.md", b"a needle\n", "text/plain"))
session = client.beta.sessions.create(
    agent=lead.id,
    environment_id=environment.id,
    resources=[{"type": "file", "file_id": case.id, "mount_path": "/mnt/user-data/cases/a.md"}],
)

with client.beta.sessions.events.stream(session.id) as stream:
    client.beta.sessions.events.send(
        session.id, events=[{"type": "user.message", "content": [{"type": "text", "text": sys.argv[1]}]}]
    )
    for event in stream:
        if event.type == "agent.thread_message_received":
            print(f"{event.from_agent_name}:", *(block.text for block in event.content if block.type == "text"))
        elif event.type == "agent.message":
            print("lead:", *(block.text for block in event.content if block.type == "text"))
        elif event.type == "session.status_idle":
            print("idle:", event.stop_reason.type)
            break

for file in client.beta.files.list(scope_id=session.id):
    if file.downloadable:
        print(f"{file.filename}:", client.beta.files.download(file.id).text(), end="")
print("threads:", len(list(client.beta.sessions.threads.list(session.id))))
client.beta.sessions.archive(session.id)
