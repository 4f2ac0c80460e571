task: Create a file named hello.txt that holds the text "Hello, Wakeful".
files:
  README.md: |
    # Greetings
check: |
  [[ $(<hello.txt) == 'Hello, Wakeful' ]]
solution: |
  echo 'Hello, Wakeful' >hello.txt
mistake: |
  echo 'Hello, world' >hello.txt
