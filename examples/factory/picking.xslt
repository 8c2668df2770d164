<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output omit-xml-declaration="yes"/>
  <xsl:variable name="bins" select="document('bins.xml')/bins/bin"/>

  <xsl:template match="/job">
    <picking job="{@no}">
      <xsl:for-each select="needs">
        <take count="{@count}" bin="{$bins[@part = current()/@part]/@at}"/>
      </xsl:for-each>
    </picking>
  </xsl:template>
</xsl:stylesheet>
