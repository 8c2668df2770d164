select shop, sum(units) as units from "shop"."main"."stg_sales" group by 1
