<!-- Copies everything, but for one element that it changes. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output encoding="UTF-8"/>
  <xsl:template match="@* | node()"><xsl:copy><xsl:apply-templates select="@* | node()"/></xsl:copy></xsl:template>
  <xsl:template match="customer/name"><name><xsl:value-of select="translate(., 'aeiou', '*****')"/></name></xsl:template>
</xsl:stylesheet>
