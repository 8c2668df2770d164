-- query
select l_orderkey, sum(l_extendedprice * (1 - l_discount)) as revenue, o_orderdate, o_shippriority
from customer, orders, lineitem
where c_mktsegment = 'BUILDING' and c_custkey = o_custkey and l_orderkey = o_orderkey
  and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15'
group by all order by revenue desc, o_orderdate limit 10;

-- trace
create temp table hits as
select c.rowid as c, o.rowid as o from customer c, orders o where c_custkey = o_custkey and o_orderkey = $l_orderkey;

-- pool customer
select c from hits;
-- pool orders
select o from hits;
-- pool lineitem
select rowid from lineitem where l_orderkey = $l_orderkey and l_shipdate > date '1995-03-15';
