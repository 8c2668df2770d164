#!/bin/sh
# Keeps a revenue table in one SQLite file in step with the orders in another, by lib/hub.iql.
# It needs iql, sqlite3 and curl, works in a temporary folder, and prints run.txt.
set -eu
folder=$(mktemp -d)
cp "$(dirname "$0")/lib/hub.iql" "$folder"
cd "$folder"

sql() { sqlite3 -init /dev/null -batch -cmd '.timeout 60000' "$@"; }

sql shop.db "
  create table customers (id integer primary key, name text, country text not null);
  create table orders (id integer primary key, customer integer references customers, cents integer);
  insert into customers values (1, 'Ann', 'FR'), (2, 'Bo', 'DE');
  insert into orders values (1, 1, 4250), (2, 1, 9990), (3, 2, 1800)"
sql warehouse.db "create table revenue (country text primary key, orders integer, cents integer)"

admin="Authorization: Bearer $(iql token --admin --store store)"
iql serve hub.iql --store store --listen 127.0.0.1:0 --log-level warn > address &
server=$!
trap 'kill $server; wait; rm -r "$folder"' EXIT

# Prints the warehouse's table once it has what SQLite computes from the shop's.
show() {
  wanted=$(sql shop.db "select country, count(*), sum(cents) from orders o join customers c on customer = c.id group by 1 order by 1")
  until [ "$(sql warehouse.db "select * from revenue order by 1")" = "$wanted" ]; do
    kill -0 $server
    sleep 0.1
  done
  echo "# $1"
  sql warehouse.db "select * from revenue order by 1"
}

show "The snapshot"

sql shop.db "insert into orders values (4, 2, 700)"
show "An insert in the shop is an update in the warehouse"

sql shop.db "begin; update customers set country = 'ES' where id = 2; delete from orders where id = 1; commit"
show "Bo moves and an order goes, in one transaction"

echo "# The orders behind Spain's revenue"
curl -s --noproxy '*' "$(sed -n 's/listening on //p' address)/query" -H "$admin" \
  --data-binary 'let spain = trace origin {country: "ES"} in revenue; spain.orders'
