<!-- Groups by a key, and sorts. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output method="html" encoding="UTF-8"/>
  <xsl:key name="by-part" match="line" use="@part"/>
  <xsl:template match="/">
    <table>
      <xsl:for-each select="//line[generate-id() = generate-id(key('by-part', @part)[1])]">
        <xsl:sort select="@part"/>
        <tr><th><xsl:value-of select="@part"/></th><td><xsl:value-of select="sum(key('by-part', @part)/quantity)"/></td></tr>
      </xsl:for-each>
    </table>
  </xsl:template>
</xsl:stylesheet>
