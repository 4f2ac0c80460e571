task: In build.bat, add the line `set MODE=release` straight after the line `set ARCH=x64`. Leave the rest as it is.
files:
  build.bat: "@echo off\r\nset ARCH=x64\r\ncall compile.bat %ARCH% %MODE%\r\n"
check: |
  expected=$'@echo off\r\nset ARCH=x64\r\nset MODE=release\r\ncall compile.bat %ARCH% %MODE%\r'
  [[ $(<build.bat) == "$expected" ]]
solution: |
  sed -i '/^set ARCH/a set MODE=release\r' build.bat
mistake: |
  sed -i '/^set ARCH/a set MODE=release' build.bat
