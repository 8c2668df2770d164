-- query
select topic, count(*) as requests from tickets where contains(lower(body), 'refund') group by all order by topic;

-- pool tickets
select rowid from tickets where topic = $topic and contains(lower(body), 'refund');
