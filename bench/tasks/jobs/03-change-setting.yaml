task: In settings.ini, change the port from 8080 to 9090. Leave the rest as it is.
files:
  settings.ini: |
    [server]
    host = localhost
    port = 8080
    workers = 4
check: |
  [[ $(<settings.ini) == $'[server]\nhost = localhost\nport = 9090\nworkers = 4' ]]
solution: |
  sed -i s/8080/9090/ settings.ini
mistake: |
  echo 'port = 9090' >settings.ini
