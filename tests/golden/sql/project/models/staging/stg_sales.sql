{{ config(materialized='view') }}
{# The model `sales` is not the source of that name. #}
select id, shop, coalesce(units, 0) as units from {{ source('till', 'sales') }}
