-- query
with revenue as (
  select l_suppkey, sum(l_extendedprice * (1 - l_discount)) as total_revenue from lineitem
  where l_shipdate >= date '1996-01-01' and l_shipdate < date '1996-04-01' group by all)
select s_suppkey, s_name, s_address, s_phone, total_revenue from supplier, revenue
where s_suppkey = l_suppkey and total_revenue = (select max(total_revenue) from revenue)
order by s_suppkey;

-- pool supplier
select rowid from supplier where s_suppkey = $s_suppkey;
-- pool lineitem, given that the result shows no tie
select rowid from lineitem where l_suppkey = $s_suppkey and l_shipdate >= date '1996-01-01' and l_shipdate < date '1996-04-01';
