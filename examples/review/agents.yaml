# A review of every file of a repository. The lead writes a workflow, in which each
# file gets a reviewer of its own on a cheaper model.
#
#   wakeful apply -f examples/review/agents.yaml
#   wakeful run --agent review-lead --budget 10 --dir . "Review every file"
type: agent
name: file-reviewer
description: Reviews the one file that it is given, and answers with its findings.
model: claude-haiku-4-5
system: >-
  You review one file. Read it, and whatever else you need to understand it. Change nothing.
  Report only real defects, one to a line, as PATH:LINE: what is wrong and why.
tools:
  - type: agent_toolset_20260401
    configs:
      - {name: write, enabled: false}
      - {name: edit, enabled: false}
---
type: agent
name: review-lead
model: claude-sonnet-5-6
system: >-
  You lead a review of the repository in your working directory. Do it with one workflow:
  have an agent list the tracked source files, and give each of them to a file-reviewer, in
  parallel. Have the script return only the findings, and the files whose review failed.
  Then check the serious findings yourself, and answer with them, the worst first.
tools:
  - type: agent_toolset_20260401
multiagent:
  type: multiagent_20261001
  subagents: {type: disabled}
  workflows:
    type: enabled
    predefined_agents: [file-reviewer]
