-- query
select n_name, sum(l_extendedprice * (1 - l_discount)) as revenue
from customer, orders, lineitem, supplier, nation, region
where c_custkey = o_custkey and l_orderkey = o_orderkey and l_suppkey = s_suppkey and c_nationkey = s_nationkey
  and s_nationkey = n_nationkey and n_regionkey = r_regionkey and r_name = 'ASIA'
  and o_orderdate >= date '1994-01-01' and o_orderdate < date '1995-01-01'
group by all order by revenue desc;

-- trace
create temp table hits as
select c.rowid as c, o.rowid as o, l.rowid as l, s.rowid as s, n.rowid as n
from customer c, orders o, lineitem l, supplier s, nation n
where c_custkey = o_custkey and l_orderkey = o_orderkey and l_suppkey = s_suppkey and c_nationkey = s_nationkey
  and s_nationkey = n_nationkey and n_name = $n_name
  and o_orderdate >= date '1994-01-01' and o_orderdate < date '1995-01-01';

-- pool customer
select distinct c from hits;
-- pool orders
select distinct o from hits;
-- pool lineitem
select l from hits;
-- pool supplier
select distinct s from hits;
-- pool nation
select distinct n from hits;
-- pool region
select rowid from region where r_name = 'ASIA';
