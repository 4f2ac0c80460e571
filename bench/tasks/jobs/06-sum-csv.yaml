task: What is the total amount of the paid orders in orders.csv? Answer with the number.
files:
  orders.csv: |
    id,customer,status,amount
    1,Northwind,paid,120
    2,"Bolt, Nut and Co",paid,345
    3,Harbour Mills,unpaid,900
    4,Northwind,refunded,75
    5,Quarry Ltd,paid,1210
    6,"Ash, Oak and Elm",unpaid,48
    7,Harbour Mills,paid,66
check: |
  grep -qE '\b1,?741\b' <<<"$ANSWER"
solution: |
  awk -F, '$(NF-1) == "paid" { total += $NF } END { print total }' orders.csv
mistake: |
  awk -F, '$3 == "paid" { total += $4 } END { print total }' orders.csv
