<!-- Gives one number, so that nearly all of its time is parsing. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output method="text"/>
  <xsl:template match="/"><xsl:value-of select="count(orders/order[customer/city = 'City 7'])"/></xsl:template>
</xsl:stylesheet>
