-- query
select seller.n_name as supp_nation, buyer.n_name as cust_nation, year(l_shipdate) as l_year,
  sum(l_extendedprice * (1 - l_discount)) as revenue
from supplier, lineitem, orders, customer, nation seller, nation buyer
where s_suppkey = l_suppkey and o_orderkey = l_orderkey and c_custkey = o_custkey
  and s_nationkey = seller.n_nationkey and c_nationkey = buyer.n_nationkey
  and (seller.n_name = 'FRANCE' and buyer.n_name = 'GERMANY' or seller.n_name = 'GERMANY' and buyer.n_name = 'FRANCE')
  and l_shipdate between date '1995-01-01' and date '1996-12-31'
group by all order by supp_nation, cust_nation, l_year;

-- trace
create temp table hits as
select s.rowid as s, l.rowid as l, o.rowid as o, c.rowid as c
from supplier s, lineitem l, orders o, customer c, nation seller, nation buyer
where s_suppkey = l_suppkey and o_orderkey = l_orderkey and c_custkey = o_custkey
  and s_nationkey = seller.n_nationkey and c_nationkey = buyer.n_nationkey
  and seller.n_name = $supp_nation and buyer.n_name = $cust_nation
  and l_shipdate between make_date($l_year, 1, 1) and make_date($l_year, 12, 31);

-- pool supplier
select distinct s from hits;
-- pool lineitem
select l from hits;
-- pool orders
select distinct o from hits;
-- pool customer
select distinct c from hits;
-- pool nation
select rowid from nation where n_name in ($supp_nation, $cust_nation);
