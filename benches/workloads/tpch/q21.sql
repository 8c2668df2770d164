-- query
select s_name, count(*) as numwait from supplier, lineitem l, orders, nation
where s_suppkey = l_suppkey and o_orderkey = l_orderkey and o_orderstatus = 'F' and l_receiptdate > l_commitdate
  and s_nationkey = n_nationkey and n_name = 'SAUDI ARABIA'
  and exists (from lineitem where l_orderkey = l.l_orderkey and l_suppkey <> l.l_suppkey)
  and not exists (from lineitem where l_orderkey = l.l_orderkey and l_suppkey <> l.l_suppkey and l_receiptdate > l_commitdate)
group by all order by numwait desc, s_name limit 100;

-- trace
create temp table hits as
select s.rowid as s, l.rowid as l, o.rowid as o, other.rowid as other from supplier s, lineitem l, orders o, lineitem other
where s_name = $s_name and s_suppkey = l.l_suppkey and l.l_receiptdate > l.l_commitdate
  and o_orderkey = l.l_orderkey and o_orderstatus = 'F' and other.l_orderkey = o_orderkey and other.l_suppkey <> s_suppkey
qualify not bool_or(other.l_receiptdate > other.l_commitdate) over (partition by o.rowid);

-- pool supplier
select distinct s from hits;
-- pool lineitem
select l from hits union select other from hits;
-- pool orders
select distinct o from hits;
-- pool nation
select rowid from nation where n_name = 'SAUDI ARABIA';
