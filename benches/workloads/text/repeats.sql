-- query
select body, count(*) as copies from tickets group by all order by copies desc, body limit 20;

-- pool tickets
select rowid from tickets where body = $body;
