-- A million customers and a million orders at scale 1.
copy (
  select i as id, 'c' || i % 50 as country, i % 1000 as budget from range((1000000 * $scale)::bigint) t(i)
) to '$data/customers.parquet';

copy (
  select i as id, (hash(i) % (1000000 * $scale)::bigint)::bigint as customer, (hash(i, 1) % 1000)::bigint as amount,
    if(i % 10 = 0, 'returned', 'shipped') as status
  from range((1000000 * $scale)::bigint) t(i)
) to '$data/orders.parquet';
