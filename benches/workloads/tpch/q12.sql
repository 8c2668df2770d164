-- query
select l_shipmode, sum(if(o_orderpriority = '1-URGENT' or o_orderpriority = '2-HIGH', 1, 0)) as high_line_count,
  count(*) - high_line_count as low_line_count
from orders, lineitem
where o_orderkey = l_orderkey and l_shipmode in ('MAIL', 'SHIP') and l_commitdate < l_receiptdate
  and l_shipdate < l_commitdate and l_receiptdate >= date '1994-01-01' and l_receiptdate < date '1995-01-01'
group by l_shipmode order by l_shipmode;

-- trace
create temp table hits as
select o.rowid as o, l.rowid as l from orders o, lineitem l
where o_orderkey = l_orderkey and l_shipmode = $l_shipmode and l_commitdate < l_receiptdate
  and l_shipdate < l_commitdate and l_receiptdate >= date '1994-01-01' and l_receiptdate < date '1995-01-01';

-- pool orders
select distinct o from hits;
-- pool lineitem
select l from hits;
