<?xml version="1.0"?>
<orders>
  <order id="7">
    <total currency="EUR">12.50</total>
    <item>bolt</item>
    <item>nut</item>
  </order>
  <order id="8">
    <item>bolt</item>
  </order>
</orders>
