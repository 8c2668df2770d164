-- query
select section, sum(seconds) as total from clicks, pages where page_id = page group by all order by total desc;

-- trace
create temp table hits as
select c.rowid as c, p.rowid as p from clicks c, pages p where page_id = page and section = $section and seconds <> 0;

-- pool clicks
select c from hits;
-- pool pages
select distinct p from hits;
