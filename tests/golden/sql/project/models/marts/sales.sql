with shops as (select * from {{ ref('shops') }}),
     sales as (select * from {{ ref("stg_sales") }})
select town, sum(units) as units from sales join shops using (shop) group by 1
