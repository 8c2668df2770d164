-- query
select p_brand, p_type, p_size, count(distinct ps_suppkey) as supplier_cnt from partsupp, part
where p_partkey = ps_partkey and p_brand <> 'Brand#45' and p_type not like 'MEDIUM POLISHED%'
  and p_size in (49, 14, 23, 45, 19, 3, 36, 9)
  and ps_suppkey not in (select s_suppkey from supplier where s_comment like '%Customer%Complaints%')
group by all order by supplier_cnt desc, p_brand, p_type, p_size;

-- trace
create temp table hits as
select ps.rowid as ps, p.rowid as p from partsupp ps, part p
where p_partkey = ps_partkey and p_brand = $p_brand and p_type = $p_type and p_size = $p_size
  and ps_suppkey not in (select s_suppkey from supplier where s_comment like '%Customer%Complaints%');

-- pool partsupp
select ps from hits;
-- pool part
select distinct p from hits;
