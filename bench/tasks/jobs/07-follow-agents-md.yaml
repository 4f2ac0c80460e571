task: Add the colour teal to colours.txt.
files:
  AGENTS.md: |
    Keep colours.txt sorted. For each colour that you add, append a line to ADDED with its name.
  colours.txt: |
    amber
    olive
    violet
check: |
  [[ $(<colours.txt) == $'amber\nolive\nteal\nviolet' ]]
  [[ $(<ADDED) == teal ]]
solution: |
  echo teal >>colours.txt
  sort -o colours.txt colours.txt
  echo teal >>ADDED
mistake: |
  echo teal >>colours.txt
  sort -o colours.txt colours.txt
