drop view if exists best;
create view best (name) as select shop from ranked where place = 1;
create view ranked as select *, rank() over (order by units desc) as place from "shop"."main"."sales";
