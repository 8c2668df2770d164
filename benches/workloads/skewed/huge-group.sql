-- query
select country, count(distinct visitor) as visitors from clicks group by all order by visitors desc, country;

-- pool clicks
select rowid from clicks where country = $country;
