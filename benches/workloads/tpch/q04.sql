-- query
select o_orderpriority, count(*) as order_count from orders
where o_orderdate >= date '1993-07-01' and o_orderdate < date '1993-10-01'
  and exists (from lineitem where l_orderkey = o_orderkey and l_commitdate < l_receiptdate)
group by all order by o_orderpriority;

-- trace
create temp table hits as
select o.rowid as o, l.rowid as l from orders o, lineitem l
where o_orderdate >= date '1993-07-01' and o_orderdate < date '1993-10-01' and o_orderpriority = $o_orderpriority
  and l_orderkey = o_orderkey and l_commitdate < l_receiptdate;

-- pool orders
select distinct o from hits;
-- pool lineitem
select l from hits;
