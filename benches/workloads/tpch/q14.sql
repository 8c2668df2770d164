-- query
select 100 * sum(if(p_type like 'PROMO%', l_extendedprice * (1 - l_discount), 0))
  / sum(l_extendedprice * (1 - l_discount)) as promo_revenue
from lineitem, part where l_partkey = p_partkey and l_shipdate >= date '1995-09-01' and l_shipdate < date '1995-10-01';

-- trace
create temp table hits as
select l.rowid as l, p.rowid as p
from lineitem l, part p where l_partkey = p_partkey and l_shipdate >= date '1995-09-01' and l_shipdate < date '1995-10-01';

-- pool lineitem
select l from hits;
-- pool part
select distinct p from hits;
