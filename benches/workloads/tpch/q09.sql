-- query
select n_name as nation, year(o_orderdate) as o_year,
  sum(l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity) as sum_profit
from part, supplier, lineitem, partsupp, orders, nation
where s_suppkey = l_suppkey and ps_suppkey = l_suppkey and ps_partkey = l_partkey and p_partkey = l_partkey
  and o_orderkey = l_orderkey and s_nationkey = n_nationkey and p_name like '%green%'
group by all order by nation, o_year desc;

-- trace
create temp table hits as
select p.rowid as p, s.rowid as s, l.rowid as l, ps.rowid as ps, o.rowid as o, n.rowid as n
from part p, supplier s, lineitem l, partsupp ps, orders o, nation n
where s_suppkey = l_suppkey and ps_suppkey = l_suppkey and ps_partkey = l_partkey and p_partkey = l_partkey
  and o_orderkey = l_orderkey and s_nationkey = n_nationkey and p_name like '%green%'
  and n_name = $nation and o_orderdate between make_date($o_year, 1, 1) and make_date($o_year, 12, 31)
  and l_extendedprice * (1 - l_discount) <> ps_supplycost * l_quantity;

-- pool part
select distinct p from hits;
-- pool supplier
select distinct s from hits;
-- pool lineitem
select l from hits;
-- pool partsupp
select distinct ps from hits;
-- pool orders
select distinct o from hits;
-- pool nation
select distinct n from hits;
