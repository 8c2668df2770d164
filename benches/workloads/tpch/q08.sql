-- query
select year(o_orderdate) as o_year,
  sum(if(seller.n_name = 'BRAZIL', l_extendedprice * (1 - l_discount), 0)) / sum(l_extendedprice * (1 - l_discount)) as mkt_share
from part, supplier, lineitem, orders, customer, nation buyer, nation seller, region
where p_partkey = l_partkey and s_suppkey = l_suppkey and l_orderkey = o_orderkey and o_custkey = c_custkey
  and c_nationkey = buyer.n_nationkey and buyer.n_regionkey = r_regionkey and r_name = 'AMERICA'
  and s_nationkey = seller.n_nationkey and p_type = 'ECONOMY ANODIZED STEEL'
  and o_orderdate between date '1995-01-01' and date '1996-12-31'
group by all order by o_year;

-- trace
create temp table hits as
select p.rowid as p, s.rowid as s, l.rowid as l, o.rowid as o, c.rowid as c,
  buyer.rowid as buyer, seller.rowid as seller, r.rowid as r
from part p, supplier s, lineitem l, orders o, customer c, nation buyer, nation seller, region r
where p_partkey = l_partkey and s_suppkey = l_suppkey and l_orderkey = o_orderkey and o_custkey = c_custkey
  and c_nationkey = buyer.n_nationkey and buyer.n_regionkey = r_regionkey and r_name = 'AMERICA'
  and s_nationkey = seller.n_nationkey and p_type = 'ECONOMY ANODIZED STEEL'
  and o_orderdate between make_date($o_year, 1, 1) and make_date($o_year, 12, 31);

-- pool part
select distinct p from hits;
-- pool supplier
select distinct s from hits;
-- pool lineitem
select l from hits;
-- pool orders
select distinct o from hits;
-- pool customer
select distinct c from hits;
-- pool nation
select buyer from hits union select seller from hits;
-- pool region
select distinct r from hits;
