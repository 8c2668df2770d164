-- query
select c_count, count(*) as custdist from (
  select c_custkey, count(o_custkey) as c_count
  from customer left join orders on c_custkey = o_custkey and o_comment not like '%special%requests%' group by all)
group by all order by custdist desc, c_count desc;

-- trace
create temp table placed as select rowid as o, o_custkey from orders where o_comment not like '%special%requests%';
create temp table hits as
select c.rowid as c, c_custkey
from customer c left join (select o_custkey, count(*) as n from placed group by all) on c_custkey = o_custkey
where coalesce(n, 0) = $c_count;

-- pool customer
select c from hits;
-- pool orders
select o from placed, hits where o_custkey = c_custkey and $c_count > 0;
