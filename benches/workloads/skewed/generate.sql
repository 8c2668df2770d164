-- Clicks on pages. Pages and visitors follow Zipf's law, and nine clicks in ten come from one country.
create macro zipf(n, seed) as floor(pow(n, hash(seed) / pow(2, 64)))::bigint;
-- Keys are scattered, so that they are neither dense nor in order.
create macro scatter(n) as n * 2654435761 % 4294967311;

copy (
  select scatter(i) as page_id, 'section ' || hash(i, 1) % 30 as section, 'Page ' || i as title
  from range(1, (200000 * $scale)::bigint + 1) t(i)
) to '$data/pages.parquet';

copy (
  select scatter(i) as tagged_page, 'tag ' || zipf(1000, hash(i, n)) as tag
  from range(1, (200000 * $scale)::bigint + 1) t(i), range(6) u(n) where n <= hash(i, 2) % 6 order by i, n
) to '$data/tags.parquet';

copy (
  select i as click_id, scatter(zipf(200000 * $scale, hash(i, 1))) as page, scatter(zipf(1000000 * $scale, hash(i, 2))) as visitor,
    if(hash(i, 3) % 10 > 0, 'US', 'C' || hash(i, 4) % 100) as country, (hash(i, 5) % 300)::bigint as seconds
  from range((5000000 * $scale)::bigint) t(i)
) to '$data/clicks.parquet';
