-- query
select tag, count(*) as views from clicks, tags where tagged_page = page group by all order by views desc, tag limit 20;

-- pool clicks
select rowid from clicks where page in (select tagged_page from tags where tag = $tag);
-- pool tags
select rowid from tags where tag = $tag and tagged_page in (select page from clicks);
