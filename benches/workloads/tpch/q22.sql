-- query
with targeted as (
  select c_custkey, c_acctbal, left(c_phone, 2) as cntrycode from customer
  where cntrycode in ('13', '31', '23', '29', '30', '18', '17'))
select cntrycode, count(*) as numcust, sum(c_acctbal) as totacctbal from targeted
where c_acctbal > (select avg(c_acctbal) from targeted where c_acctbal > 0)
  and not exists (from orders where o_custkey = c_custkey)
group by all order by cntrycode;

-- pool customer: those of $cntrycode are among the ones that the average was taken of
select rowid from customer where c_acctbal > 0 and left(c_phone, 2) in ('13', '31', '23', '29', '30', '18', '17');
