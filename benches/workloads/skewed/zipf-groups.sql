-- query
select visitor, count(*) as visits, max(seconds) as longest from clicks group by all order by visits desc, visitor limit 20;

-- pool clicks
select rowid from clicks where visitor = $visitor;
