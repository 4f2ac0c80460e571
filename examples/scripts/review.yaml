# A scripted lead (no AI) for examples/review. Its reviewers run on the plain scripted model,
# so all that they can do is run the "$ " line of their prompt, which looks for TODO and FIXME.
#
#   wakeful serve --script examples/scripts/review.yaml
#   sed 's|claude-haiku-4-5|scripted|' examples/review/agents.yaml | wakeful apply -f -
#   wakeful run --agent review-lead --model scripted/review --dir . "Review every file"
turns:
  - steps:
      - say: I'll give each file to a reviewer of its own.
        call: start_workflow
        input:
          name: review
          description: One reviewer for each file
          phases: [List, Review]
          script: |
            phase("List")
            const listing = await agent("List the tracked files.", {label: "lister"})
            const files = listing.split("\n").filter(Boolean)

            phase("Review")
            const quoted = (path) => "'" + path.replaceAll("'", "'\\''") + "'"
            const review = (file) =>
              agent(`Review ${file}.\n$ grep -HnIE 'TODO|FIXME' -- ${quoted(file)} || echo clean`, {agent: "file-reviewer", label: file})
                .catch((error) => `${file}: not reviewed: ${error.message}`)
            const answers = await parallel(files.map((file) => () => review(file)))

            const findings = answers.filter((answer) => answer !== "clean")
            return [`${findings.length} of ${files.length} files have findings.`, ...findings].join("\n")
      - say: The review is under way.

  # The lister is an inline agent, and so has the lead's model.
  - match: list the tracked files
    steps:
      - run: git -c core.quotePath=false ls-files | head -n 500
      - say: "{{output}}"

  - match: files have findings
    steps:
      - say: "{{message}}"
