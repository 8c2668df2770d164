<!-- Finds the next order for each, by a path and by a key. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output method="text"/>
  <xsl:key name="by-id" match="order" use="@id"/>
  <xsl:template match="/">
    <xsl:for-each select="//order">
      <xsl:variable name="next" select="@id + 1"/>
      <xsl:value-of select="concat(//order[@id = $next]/placed, key('by-id', $next)/customer/city)"/>
    </xsl:for-each>
  </xsl:template>
</xsl:stylesheet>
