-- query
select regexp_extract(body, 'error (E\d+)', 1) as code, count(*) as mentions from tickets
group by all having code <> '' order by mentions desc, code limit 20;

-- pool tickets
select rowid from tickets where contains(body, 'error ' || $code) and regexp_extract(body, 'error (E\d+)', 1) = $code;
