<?xml version="1.0"?>
<library>
  <book id="b1" year="1999" note="R&amp;D"><title>Tides</title><shelf>north</shelf></book>
  <book id="b2" year="2011"><title>Salt &amp; Stone</title><shelf>south</shelf></book>
  <!--lent-->
  <book id="b3" year="2020"><title>Dunes</title><shelf>north</shelf></book>
</library>
