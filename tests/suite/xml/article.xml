<?xml version="1.0" encoding="UTF-8"?>
<article id="top" lang="en">
<articleinfo><title>Lineage &amp; loads</title><date>2024-03-01</date><abstract><para>Über die Herkunft — of rows.</para></abstract></articleinfo>
<section id="intro"><title>Introduction</title>
<para>Rows come from <emphasis>sources</emphasis><footnote id="f1"><para>Mostly files.</para></footnote>. See <xref linkend="tab"/> and <xref linkend="deep"/>, or <ulink url="http://example.org/a b?x=1&amp;y=é">the site</ulink>.<indexterm><primary>rows</primary></indexterm></para>
<itemizedlist><listitem><para>One</para></listitem><listitem><para>Two <literal>x &lt; y</literal></para></listitem></itemizedlist>
<orderedlist numeration="lowerroman"><listitem><para>A</para></listitem><listitem><para>B<footnoteref linkend="f1"/></para></listitem></orderedlist>
<section id="deep"><title>Deeper <quote>still</quote></title><note><para>Mind this.</para></note>
<programlisting>let x = 1;
  x + 1</programlisting></section></section>
<section><title>Tables</title>
<table id="tab" frame="all"><title>Figures</title><tgroup cols="3"><colspec colname="a" colwidth="1*"/><colspec colname="b" colwidth="2*"/><colspec colname="c"/>
<thead><row><entry>A</entry><entry namest="b" nameend="c" align="center">BC</entry></row></thead>
<tbody><row><entry morerows="1">1<footnote><para>In a table.</para></footnote></entry><entry>2</entry><entry/></row><row><entry>4</entry><entry>5</entry></row></tbody></tgroup></table>
<variablelist><varlistentry><term>pool</term><listitem><para>Rows.</para></listitem></varlistentry></variablelist>
<figure><title>Pic</title><mediaobject><imageobject><imagedata fileref="a.png" width="50%"/></imageobject></mediaobject></figure>
<qandaset><qandaentry><question><para>Why?</para></question><answer><para>So.</para></answer></qandaentry></qandaset>
</section><appendix><title>More</title><para>End.</para></appendix><index/>
</article>
