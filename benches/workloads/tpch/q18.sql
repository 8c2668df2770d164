-- query
select c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity) as quantity
from customer, orders, lineitem
where o_orderkey in (select l_orderkey from lineitem group by l_orderkey having sum(l_quantity) > 300)
  and c_custkey = o_custkey and o_orderkey = l_orderkey
group by all order by o_totalprice desc, o_orderdate limit 100;

-- pool customer
select rowid from customer where c_custkey = $c_custkey;
-- pool orders
select rowid from orders where o_orderkey = $o_orderkey;
-- pool lineitem
select rowid from lineitem where l_orderkey = $o_orderkey;
