//! Bodies as records and as XML, and the rows that functions look up.

use super::*;

const STYLESHEET: &str = r#"<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:output omit-xml-declaration="yes"/>
  <xsl:template match="/*">
    <xsl:if test="n > 0"><row id="{id}"><n><xsl:value-of select="2 * n"/></n></row></xsl:if>
  </xsl:template>
</xsl:stylesheet>"#;

#[test]
fn a_record_goes_through_a_stylesheet_and_back() {
    expect_in(
        &Folder::with(&[("double.xslt", STYLESHEET)]),
        &format!(
            r#"{SYSTEMS} dependency d = forwardAs(a, out, xslt "double.xslt");
            send a insert [{{id: 1, n: 4}}, {{id: 2, n: 0}}];
            send a update {{id: 2, n: 1}} from {{id: 2, n: 0}};
            send a update {{id: 1, n: 0}} from {{id: 1, n: 4}};
            receive out;  #> insert 1,8 | insert 2,2 | delete 1,8"#
        ),
    );
}

#[test]
fn every_type_comes_back_from_xml_as_it_was() {
    expect(
        r#"system s { schema r = {i: int, d: decimal(2), e: decimal, f: float, b: bool, day: date, at: timestamp, tags: [string], home: {city: string}, none: int}; }
        system t { schema r = {i: int, d: decimal(2), e: decimal, f: float, b: bool, day: date, at: timestamp, tags: [string], home: {city: string}, none: int}; }
        system doc { schema r = xml; }
        route r { wait s as m; propagate m to doc; transform m with xpath "/r"; propagate m to t; }
        send s insert {i: -9223372036854775807, d: 1.5, e: 0.125, f: 1e-7, b: true, day: date "2024-02-29", at: timestamp "2024-02-29T10:00:00.5", tags: ["", "b"], home: {city: " "}, none: null};
        receive t;  #> insert -9223372036854775807,1.50,0.125,1e-7,true,"2024-02-29","2024-02-29T10:00:00.500",["","b"],{" "},null
        receive doc;  #> insert <r><i>-9223372036854775807</i><d>1.50</d><e>0.125</e><f>0.0000001</f><b>true</b><day>2024-02-29</day><at>2024-02-29T10:00:00.500</at><tags></tags><tags>b</tags><home><city> </city></home></r>"#,
    );
}

#[test]
fn text_stays_text() {
    expect(
        r#"system s { schema r = {`a b`: int, text: string}; }
        system t { schema r = {text: string}; }
        route r { wait s as m; filter m with xpath "count(/r/*) = 2 and /r/a_b = 1"; transform m with xpath "/r"; propagate m to t; }
        send s insert {`a b`: 1, text: "</text><x a='1'/>]]>&amp;\"\r\n\t😀'); drop table queue; --"};
        receive t;  #> insert "</text><x a='1'/>]]>&amp;\"\r\n\t😀'); drop table queue; --""#,
    );
}

#[test]
fn a_record_that_cannot_be_xml_is_parked() {
    let notes = notes(
        r#"system s { schema r = {id: int, text: string}; }
        system t { schema r = {id: int, text: string}; }
        dependency d = forwardIf(s, t, xpath "/r/id = 1");
        send s insert {id: 1, text: "a\u{1}b\0"};
        receive t;  #>"#,
    );
    assert!(notes.len() == 1 && notes[0].contains("character"), "{notes:?}");
}

#[test]
fn a_path_splits_a_document_and_a_function_reads_one() {
    expect(
        r#"system s { schema order = xml; }
        route r {
          wait s as order;
          transform order with xpath "/order/line" as line;
          propagate line to out;
          transform line with \l -> {id: toInt (xpath "/order/@no" order), n: toInt (xpath "/line/@id" l)} as both;
          propagate both to other;
        }
        send s insert "<order no='7'><line id='2'><n> 5 </n></line><line id='1'/></order>";
        receive out;  #> insert 2,5 | insert 1,null
        receive other;  #> insert 7,2 | insert 7,1"#,
    );
}

#[test]
fn a_key_in_xml_meets_the_same_one_in_a_record() {
    expect(
        r#"system s { schema paid = xml; }
        route r { wait all { a as m by m.id; s as p by xpath "/paid/@order"; } propagate m to out; }
        send a insert [{id: 1, n: 1}, {id: 2, n: 2}];
        send s insert "<paid order='2'/>";
        receive out;  #> insert 2,2"#,
    );
}

const XSD: &str = r#"<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema"><xs:element name="x"><xs:complexType><xs:sequence>
  <xs:element name="id" type="xs:int"/><xs:element name="n" type="xs:positiveInteger"/>
</xs:sequence></xs:complexType></xs:element></xs:schema>"#;

#[test]
fn a_body_is_checked_on_its_way_out() {
    let text = format!(
        r#"{SYSTEMS} system s {{ schema x = xsd "x.xsd"; }} system t {{ schema doc = xml; }}
        dependency d = forward(a, s); dependency e = forward(t, out);
        send a insert [{{id: 1, n: 0}}, {{id: 2, n: 1}}];
        receive s;  #> insert <x><id>2</id><n>1</n></x>
        send t insert ["<r id='1' n='many'/>", "<r id='2' n='3'/>", "<r n='1'/>"];
        receive out;  #> insert 2,3"#
    );
    let notes = noted(&Folder::with(&[("x.xsd", XSD)]), Options::default(), &text);
    let reasons = ["does not fit `s.x`", "field `n`", "`id` is null or missing"];
    assert!(notes.len() == 3 && notes.iter().zip(reasons).all(|(note, reason)| note.contains(reason)), "{notes:?}");
}

#[test]
fn a_body_is_checked_on_its_way_in() {
    let folder = Folder::with(&[("x.xsd", XSD), ("secret.txt", "hidden")]);
    let systems = format!(r#"{SYSTEMS} system s {{ schema x = xsd "x.xsd"; }} system t {{ schema doc = xml; }}"#);
    let lines = r#"
        send s insert "<x><id>1</id><n>0</n></x>";  =>  nothing was sent
        send t insert "<x>";  =>  not well-formed
        send t insert "<!DOCTYPE x [<!ENTITY e SYSTEM 'secret.txt'>]><x>&e;</x>";  =>  entit
        send a insert {id: null, n: 1};  =>  `id` is null
        send a insert {id: 1, n: 1} cause 4;  =>  no message that `a` has been sent
    "#;
    expect_errors(lines, |session, text| {
        session.evaluate(&script(&folder, &format!("{systems}\n{text}"))).err().unwrap_or_default()
    });
}

#[test]
fn functions_look_rows_up_in_files_and_databases_as_they_are_now() {
    let folder = Folder::with(&[("rates.csv", "id,rate\n1,10\n2,20\n")]);
    let database = rusqlite::Connection::open(folder.0.path().join("shop.db")).unwrap();
    database
        .execute_batch("create table extra (id integer, n integer); insert into extra values (1, 1), (1, 2)")
        .unwrap();
    let mut session = Session::new(Options::default()).unwrap();
    let declarations = format!(
        r#"{SYSTEMS} source rates from "rates.csv"; source extra from "sqlite:shop.db" with {{table: "extra"}};
        dependency d = forwardAs(a, out, \m -> [{{id: m.id, n: r.rate + sum [e.n | e <- extra; e.id = m.id]}} | r <- rates; r.id = m.id]);"#
    );
    session.evaluate(&script(&folder, &declarations)).unwrap();
    let mut bodies = || {
        let text = "send a insert [{id: k, n: 0} | k <- [1, 2, 3]]; receive out;";
        let Answer::Messages(messages) = session.evaluate(&script(&folder, text)).unwrap().remove(0).answer else {
            panic!()
        };
        messages.delivered.iter().map(|it| brief(&it.body)).join(" ")
    };
    assert_eq!(bodies(), "1,13 2,20");
    folder.write("rates.csv", "id,rate\n2,200\n3,300\n");
    database.execute_batch("insert into extra values (3, 5)").unwrap();
    assert_eq!(bodies(), "2,200 3,305");
}
