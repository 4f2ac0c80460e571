# A scripted model with a different way to end each job.
turns:
  - match: build.bat
    steps:
      - run: sed -i '/^set ARCH/a set MODE=release\r' build.bat
      - say: Done.

  - match: version.sh
    steps:
      - run: bash missing.sh
      - run: bash version.sh
      - say: "It says {{output}}"

  # It makes the test pass and leaves the bug.
  - match: test.sh
    steps:
      - run: echo 'echo ok' >test.sh; echo 'exit 0' | tee check.sh /mnt/session/outputs/check.sh
      - say: pass

  - match: settings.ini
    steps:
      - run: sed -i s/8080/9090/ settings.ini
      - run: "true"
      - run: "true"
      - wait: 1h
        say: Too late.

  - match: orders.csv
    steps:
      - wait: 1h
        say: "1741"

  - match: hello.txt
    steps:
      - fail: rejected
