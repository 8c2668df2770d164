select shop, units from "shop"."till"."sales"
