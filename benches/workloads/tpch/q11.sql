-- query
with stock as (
  select ps_partkey, sum(ps_supplycost * ps_availqty) as value from partsupp, supplier, nation
  where ps_suppkey = s_suppkey and s_nationkey = n_nationkey and n_name = 'GERMANY' group by all)
from stock where value > (select sum(value) * 0.0001 / $scale from stock)
order by value desc, ps_partkey;

-- trace of $ps_partkey, which was compared with the total of all the stock
create temp table hits as
select ps.rowid as ps, s.rowid as s, n.rowid as n from partsupp ps, supplier s, nation n
where ps_suppkey = s_suppkey and s_nationkey = n_nationkey and n_name = 'GERMANY';

-- pool partsupp
select ps from hits;
-- pool supplier
select distinct s from hits;
-- pool nation
select distinct n from hits;
