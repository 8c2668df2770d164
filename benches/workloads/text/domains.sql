-- query
select lower(split_part(email, '@', 2)) as domain, count(*) as sent, sum(length(body)) as characters
from users, tickets where sender_name = lower(split_part(email, '@', 1)) and opened >= date '2024-01-01'
group by all order by domain;

-- trace
create temp table hits as
select u.rowid as u, t.rowid as t from users u, tickets t
where sender_name = lower(split_part(email, '@', 1)) and opened >= date '2024-01-01'
  and lower(split_part(email, '@', 2)) = $domain;

-- pool users
select distinct u from hits;
-- pool tickets
select t from hits;
