-- query
select sum(l_extendedprice) / 7 as avg_yearly from (
  select l_extendedprice from lineitem, part where p_partkey = l_partkey and p_brand = 'Brand#23' and p_container = 'MED BOX'
  qualify l_quantity < 0.2 * avg(l_quantity) over (partition by p_partkey));

-- trace: all the lines of a part count, through its average, if one of them is small
create temp table hits as
select l.rowid as l, p.rowid as p from lineitem l, part p
where p_partkey = l_partkey and p_brand = 'Brand#23' and p_container = 'MED BOX'
qualify min(l_quantity) over (partition by p_partkey) < 0.2 * avg(l_quantity) over (partition by p_partkey);

-- pool lineitem
select l from hits;
-- pool part
select distinct p from hits;
