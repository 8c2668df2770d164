<!-- Renames and computes, and looks each part up in another document. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output indent="yes" encoding="UTF-8"/>
  <xsl:template match="/orders"><invoices><xsl:apply-templates select="order"/></invoices></xsl:template>
  <xsl:template match="order">
    <invoice number="INV-{@id}" day="{substring(placed, 1, 10)}">
      <to><xsl:value-of select="concat(customer/name, ', ', customer/city)"/></to>
      <xsl:apply-templates select="line[quantity > 0]"/>
      <pieces><xsl:value-of select="sum(line/quantity)"/></pieces>
    </invoice>
  </xsl:template>
  <xsl:template match="line">
    <xsl:variable name="part" select="@part"/>
    <item place="{position()}">
      <xsl:attribute name="shelf"><xsl:value-of select="document('parts.xml')/parts/part[@id = $part]/@shelf"/></xsl:attribute>
      <xsl:value-of select="format-number(quantity * price, '#,##0.00')"/>
    </item>
  </xsl:template>
</xsl:stylesheet>
