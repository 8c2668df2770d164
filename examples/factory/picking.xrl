<?xml version="1.0" encoding="UTF-8"?>
<route name="picking">
  <sequence>
    <message_event system="ERP" schema="job" xml_out="job"/>
    <filter xml_in="job" xpath="sum(/job/needs/@count) &lt;= $most"/>
    <transform xml_in="job" xslt="picking.xslt" xml_out="list"/>
    <propagate xml="list" system="WH" schema="picking"/>
  </sequence>
</route>
