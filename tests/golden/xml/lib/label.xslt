<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output omit-xml-declaration="yes"/>
  <xsl:param name="since" select="0"/>
  <xsl:template match="/book">
    <xsl:if test="not(title)"><xsl:message terminate="yes">no title</xsl:message></xsl:if>
    <label floor="{document('floors.xml')//floor[@shelf = current()/shelf]}" new="{@year >= $since}">
      <xsl:value-of select="title"/>
    </label>
  </xsl:template>
</xsl:stylesheet>
