-- query
select c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)) as revenue, c_acctbal, n_name, c_address, c_phone, c_comment
from customer, orders, lineitem, nation
where c_custkey = o_custkey and l_orderkey = o_orderkey and l_returnflag = 'R' and c_nationkey = n_nationkey
  and o_orderdate >= date '1993-10-01' and o_orderdate < date '1994-01-01'
group by all order by revenue desc limit 20;

-- trace
create temp table hits as
select o.rowid as o, l.rowid as l from orders o, lineitem l
where o_custkey = $c_custkey and l_orderkey = o_orderkey and l_returnflag = 'R'
  and o_orderdate >= date '1993-10-01' and o_orderdate < date '1994-01-01';

-- pool customer
select rowid from customer where c_custkey = $c_custkey;
-- pool orders
select distinct o from hits;
-- pool lineitem
select l from hits;
-- pool nation
select rowid from nation where n_name = $n_name;
