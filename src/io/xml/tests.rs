use std::fs;

use itertools::Itertools;

use crate::io::tests::Fixture;
use crate::value::Type;

fn xml(text: impl AsRef<[u8]>) -> Fixture {
    Fixture::new("t.xml", text)
}

#[test]
fn repeated_elements_are_rows_and_text_is_typed_as_cells() {
    let text = "<?xml version='1.0'?>\n<!-- note -->\n<shop>\n<sale id='1'><zip>007</zip><price> 12.5 </price></sale>\n\
                <sale id='2'><price>NA</price><day>31.01.2024</day><zip/></sale>\n</shop>";
    xml(text).holds("{id: int, zip: string, price: decimal, day: date}", "1|007|12.5|-\n2|-|-|2024-01-31");
    assert_eq!(xml(text).places(), ["t.xml:4", "t.xml:5"]);
    assert_eq!(xml(text.replace('\n', "\r\n")).places(), ["t.xml:4", "t.xml:5"]);
    xml("<a><b>1</b><b>2</b></a>").holds("{value: int}", "1\n2");
}

#[test]
fn a_child_that_repeats_anywhere_is_a_bag_everywhere() {
    xml("<a><r><t>x</t><at><c>1</c></at></r><r/><r><t>y</t><at/><t>z</t></r></a>")
        .holds("{t: [string], at: {c: int}}", "[x]|{c: 1}\n[]|-\n[y, z]|{c: -}");
    xml("<a><r><i n='1'><t>1</t><t>2</t></i><i n='2'/></r><r/></a>")
        .holds("{i: [{n: int, t: [int]}]}", "[{n: 1, t: [1, 2]}, {n: 2, t: []}]\n[]");
}

#[test]
fn rows_are_found_among_wrappers_and_metadata() {
    for text in [
        "<orders><order><id>1</id></order></orders>",
        "<data><row id='1'/></data>",
        "<row><id>1</id></row>",
        "<export><createdAt>x</createdAt><row><id>1</id></row></export>",
        "<export><meta><by>x</by><tag>a</tag><tag>b</tag></meta><row><id>1</id></row></export>",
        "<export><made>x</made><orders count='1'><order id='1'/></orders></export>",
        "<s:Envelope xmlns:s='s'><s:Header/><s:Body><result><row id='1'/></result></s:Body></s:Envelope>",
    ] {
        xml(text).holds("{id: int}", "1");
    }
    xml("<r><made>x</made><list><e id='1'/><e id='2'/></list></r>").holds("{id: int}", "1\n2");
    xml("<orders><order><i n='1'/><i n='2'/></order></orders>").holds("{i: [{n: int}]}", "[{n: 1}, {n: 2}]");
    xml("<shelf><book><id>1</id><by>a</by><by>b</by></book></shelf>").holds("{id: int, by: [string]}", "1|[a, b]");
    for text in [
        "<orders/>",
        "<r><count>0</count><orders/></r>",
        "<r n='0'>\n</r>",
        "<export><meta><by>x</by></meta><orders n='0'/></export>",
    ] {
        xml(text).holds("{}", "");
        xml(text).declare("id", Type::Int).with_text("rows", "order").holds("{id: int}", "");
    }
}

#[test]
fn what_is_not_read_is_told() {
    let fixture = xml("<r><made>x</made><e id='1'/><e id='2'/></r>");
    fixture.open().unwrap();
    assert!(fixture.control.take_notes()[0].contains("the rows are <e>, which leaves out <made>"));
    let fixture = xml("<r><totals net='1'/></r>");
    fixture.open().unwrap();
    assert!(fixture.control.take_notes()[0].contains("there are no rows, which leaves out `net`"));
}

#[test]
fn rival_rows_are_named_with_the_option() {
    let two = || xml("<db>\n<old><e n='1'/><e n='2'/></old>\n<new><e n='3'/><e n='4'/></new></db>");
    two().fails(&["<old/e> (2, first at t.xml:2) or <new/e>", "rows: \"old/e\""]);
    two().with_text("rows", "new/e").holds("{n: int}", "3\n4");
    two().with_text("rows", "/db/old/e").holds("{n: int}", "1\n2");
    two().with_text("rows", "e").holds("{n: int}", "1\n2\n3\n4");
    two().with_text("rows", "nwe").fails(&["no element <nwe>", "`new`"]);
    xml("<a><row><id>1</id><i n='1'/><i n='2'/></row></a>").fails(&["<i>", "<row>"]);
    xml("<a><row><id>1</id><items><item n='1'/></items></row></a>")
        .holds("{id: int, items: {item: {n: int}}}", "1|{item: {n: 1}}");
    xml("<orders><made>x</made></orders>").fails(&["<orders>", "or none"]);
    xml("<a><e n='1'><e n='2'/></e></a>").with_text("rows", "e").holds("{n: int, e: {n: int}}", "1|{n: 2}");
}

#[test]
fn names_are_local_unless_they_clash() {
    let row = |row: &str| xml(format!("<a xmlns='d' xmlns:p='p' xmlns:q='p'>{row}</a>")).with_text("rows", "r");
    row("<r id='1'><id>2</id></r>").holds("{`@id`: int, id: int}", "1|2");
    row("<p:r><p:x>1</p:x></p:r><q:r><q:x>2</q:x></q:r>").holds("{x: int}", "1\n2");
    row("<r><x>1</x><p:x>2</p:x></r>").holds("{x: int, `p:x`: int}", "1|2");
    row("<r><x>1</x><x xmlns='e'>2</x></r>").holds("{`{d}x`: int, `{e}x`: int}", "1|2");
    row("<r><c in='EUR'>1.5</c></r><r><c>2</c></r>")
        .holds("{c: {in: string, value: decimal}}", "{in: EUR, value: 1.5}\n{in: -, value: 2.0}");
    row("<r value='1'>2</r>").holds("{value: int, `#text`: int}", "1|2");
    row("<r p:x='1' q:x='2'/>").fails(&["`q:x` is given twice"]);
}

#[test]
fn nil_is_null() {
    xml("<a xmlns:i='http://www.w3.org/2001/XMLSchema-instance'><r><n i:nil='true'/><at i:nil='1'/></r>\
         <r><n>1</n><at><c>2</c></at></r></a>")
    .holds("{n: int, at: {c: int}}", "-|-\n1|{c: 2}");
}

#[test]
fn text_is_decoded_and_kept_whole() {
    let cell = |cell: &str| xml(format!("<a>{cell}</a>")).with_text("rows", "r");
    cell("<r> a &amp; &#233;&#x20AC;<!-- x --> &lt;b&gt;\r\nc </r>").holds("{value: string}", "a & é€ <b>\nc");
    cell("<r>\n<![CDATA[ <b>&amp; ]]>\n</r><r xml:space='preserve'> x </r>")
        .holds("{value: string}", " <b>&amp; \n x ");
    cell("<r t='&quot;a&#10;b'/>").holds("{t: string}", "\"a\nb");
    cell("<r><p>one <b>two</b> three</p></r>")
        .holds("{p: {b: string, value: string}}", "{b: two, value: one two three}");
    cell("<r><p><b>1</b> <i>2</i></p></r>").declare("p", Type::Text).holds("{p: string}", "1 2");
}

#[test]
fn the_encoding_is_the_marked_the_given_or_the_declared_one() {
    let declared = |label: &str| format!("<?xml version='1.0' encoding='{label}'?><a><r>é</r><r/></a>");
    let latin1 = |text: String| text.chars().map(|character| character as u8).collect_vec();
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect_vec();
    for file in [
        xml(latin1(declared("ISO-8859-1"))),
        xml(latin1(declared("UTF-8"))).with_text("encoding", "latin1"),
        xml(utf16(format!("\u{feff}{}", declared("UTF-16")))),
        xml(utf16(declared("UTF-16"))),
        xml(declared("utf-16")),
        xml(format!("\u{feff}{}", declared("ISO-8859-1"))),
    ] {
        file.holds("{value: string}", "é\n-");
    }
    xml(latin1(declared("UTF-8"))).fails(&["line 1", "not UTF-8", "encoding"]);
}

#[test]
fn no_dtd_is_read() {
    xml("<!DOCTYPE a SYSTEM 'a.dtd'><a><r>1</r><r>2</r></a>").holds("{value: int}", "1\n2");
    for entity in ["SYSTEM 'secret.txt'", "'words'"] {
        for row in ["<r>&x;</r>", "<r n='&x;'/>"] {
            let fixture = xml(format!("<!DOCTYPE a [<!ENTITY x {entity}>]>\n<a>{row}</a>"));
            fs::write(fixture.path().with_file_name("secret.txt"), "words").unwrap();
            fixture.fails(&["line 2", "\"&x;\"", "never read"]);
        }
    }
}

#[test]
fn malformed_xml_names_its_line() {
    for (text, cause) in [
        ("<a>\n<r></s></a>", "expected `</r>`"),
        ("<a>\n<r>1", "ends before <r> is closed"),
        ("<a>\n<r n=1/></a>", "must be enclosed"),
        ("<a>\n<r n='1' n='2'/></a>", "duplicated attribute"),
        ("<a>\n<r>AT&T</r></a>", "`&amp;`"),
        ("<a>\n<r>1 < 2</r></a>", "`&lt;`"),
        ("<a/>\n<a/>", "second root"),
        ("<a/>\nmore", "\"more\" is outside"),
        ("<a>\n<r", "not closed"),
    ] {
        xml(text).fails(&["t.xml, line 2", cause]);
    }
    xml("").fails(&["no element"]);
    xml("<a>".repeat(101)).fails(&["more than 100 deep"]);
    let declaring =
        |count| xml(format!("<a{}><r n='1'/></a>", (0..count).map(|n| format!(" xmlns:p{n}='u'")).join("")));
    assert!(declaring(1000).open().is_ok());
    declaring(1001).fails(&["limit of 1000"]);
    xml(format!("<a>{}</a>", (0..10_001).map(|n| format!("<k{n}/>")).join(""))).fails(&["limit of 10000"]);
}

#[test]
fn declared_types_convert_fail_or_set_rows_aside() {
    let file = || xml("<a><r><n u='kg'>007</n><m>1</m></r>\n<r>\n<n>x</n><m>y</m></r></a>").declare("n", Type::Int);
    file().fails(&["line 3", "\"x\" in column `n`"]);
    let lenient = file().with_text("onError", "reject");
    lenient.holds("{n: int, m: int}", "7|1");
    let table = lenient.open().unwrap();
    assert_eq!((table.rejects()[0].place.number(), &*table.rejects()[0].text), (2, "<r>\n<n>x</n><m>y</m></r>"));
    xml("<a><r><n/><n/></r><r/></a>").declare("n", Type::Int).fails(&["`n` is a bag"]);
    xml("<a><r/>\n<r><on><day>03/04/2024</day></on></r></a>").fails(&["line 2", "`on.day`", "dateFormat"]);
}

#[test]
fn the_files_of_a_glob_are_one_table() {
    let fixture = Fixture::new("a.xml", "<x>\n<r><t>1</t></r></x>").at("*.xml");
    fs::write(fixture.path().with_file_name("b.xml"), "<x><r><t>2</t><t>2.5</t></r>\n\n<r n='1'/></x>").unwrap();
    fixture.holds("{t: [decimal], n: int}", "[1.0]|-\n[2.0, 2.5]|-\n[]|1");
    assert_eq!(fixture.places(), ["a.xml:2", "b.xml:1", "b.xml:3"]);
}
