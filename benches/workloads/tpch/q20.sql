-- query
select s_name, s_address from supplier, nation
where s_nationkey = n_nationkey and n_name = 'CANADA' and s_suppkey in (
  select ps_suppkey from partsupp
  where ps_partkey in (select p_partkey from part where p_name like 'forest%') and ps_availqty > (
    select 0.5 * sum(l_quantity) from lineitem
    where l_partkey = ps_partkey and l_suppkey = ps_suppkey
      and l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'))
order by s_name;

-- trace
create temp table hits as
select s.rowid as s, ps.rowid as ps, p.rowid as p, l.rowid as l from supplier s, partsupp ps, part p, lineitem l
where s_name = $s_name and ps_suppkey = s_suppkey and ps_partkey = p_partkey and p_name like 'forest%'
  and l_partkey = ps_partkey and l_suppkey = ps_suppkey and l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'
qualify ps_availqty > 0.5 * sum(l_quantity) over (partition by ps_partkey);

-- pool supplier
select distinct s from hits;
-- pool partsupp
select distinct ps from hits;
-- pool part
select distinct p from hits;
-- pool lineitem
select l from hits;
-- pool nation
select rowid from nation where n_name = 'CANADA';
