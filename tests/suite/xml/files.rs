//! What a stylesheet and a document read, and how one stylesheet serves many transformations.

use std::sync::atomic::Ordering::Relaxed;

use iql::Control;
use iql::xml::{self, Document, Stylesheet, XPath};

use super::Folder;

const PRICE: &str = r#"<x:output method="text"/><x:param name="unit" select="'p'"/><x:key name="k" match="item" use="@id"/>
    <x:template match="/"><x:variable name="id" select="string(order)"/><x:for-each select="document('prices.xml')">
      <x:value-of select="concat(//item[@id = $id], '=', key('k', $id), $unit)"/>
    </x:for-each><x:message>priced <x:value-of select="$id"/></x:message></x:template>"#;

fn prices(factor: usize) -> String {
    format!("<all>{}</all>", String::from_iter((0..100).map(|id| format!("<item id='{id}'>{}</item>", id * factor))))
}

fn price(stylesheet: &Stylesheet, id: usize) -> String {
    stylesheet.transform(&format!("<order>{id}</order>"), &[], &Control::default()).unwrap().text
}

#[test]
fn one_stylesheet_runs_on_many_threads() {
    let folder = Folder::with(PRICE, "");
    folder.write("prices.xml", prices(3));
    let stylesheet = &folder.load().unwrap();
    std::thread::scope(|scope| {
        for unit in ["a", "b", "c", "d", "e", "f"] {
            scope.spawn(move || {
                for id in 0..100 {
                    let order = format!("<order>{id}</order>");
                    let output = stylesheet.transform(&order, &[("unit", unit)], &Control::default()).unwrap();
                    assert_eq!(output.text, format!("{0}={0}{unit}", 3 * id));
                    assert_eq!(output.messages, [format!("priced {id}")]);
                }
            });
        }
    });
}

#[test]
fn a_document_is_read_again_only_when_it_changes() {
    let folder = Folder::with(PRICE, "");
    let stylesheet = folder.load().unwrap();
    for factor in 1..4 {
        folder.write("prices.xml", prices(factor));
        (0..5).for_each(|id| assert_eq!(price(&stylesheet, id), format!("{0}={0}p", id * factor)));
        assert_eq!(folder.1.0.load(Relaxed), 1 + factor);
    }
    folder.write("prices.xml", "<!DOCTYPE item [<!ENTITY price SYSTEM 'price.txt'>]><item id='1'>&price;</item>");
    for amount in ["7", "8"] {
        folder.write("price.txt", amount);
        assert_eq!(price(&stylesheet, 1), format!("{amount}={amount}p"));
    }
    assert!(stylesheet.is_current());
    folder.write("main.xsl", "");
    assert!(!stylesheet.is_current());
}

#[test]
fn data_loads_nothing() {
    let folder = Folder::with("<x:copy-of select='.'/>", "");
    folder.write("private.txt", "private");
    folder.write("private.dtd", "<!ATTLIST r a CDATA 'private'>");
    let (stylesheet, base) = (folder.load().unwrap(), format!("file://{}", folder.path("private").display()));
    let transform = |text: String| stylesheet.transform(&text, &[], &Control::default()).map(|output| output.text);

    let error = transform(format!("<!DOCTYPE r [<!ENTITY e SYSTEM '{base}.txt'>]><r>&e;</r>")).unwrap_err();
    assert!(error.message().contains("`e` is outside the document"), "{error}");
    for doctype in [format!("SYSTEM '{base}.dtd'"), format!("[<!ENTITY % e SYSTEM '{base}.dtd'> %e;]")] {
        assert!(transform(format!("<!DOCTYPE r {doctype}><r/>")).unwrap().contains("<out><r/></out>"));
    }
    assert_eq!(folder.1.0.load(Relaxed), 1);
}

#[test]
fn documents_are_read_in_their_encodings() {
    let folder = Folder::with("<x:value-of select='.'/>", "");
    let declared = |label: &str, text: &[u8]| {
        [format!("<?xml version='1.0' encoding='{label}'?><r>").as_bytes(), text, b"</r>"].concat()
    };
    for bytes in [
        declared("ISO-8859-1", b"\xe9\x80"),
        declared("windows-1252", b"\xe9\x80"),
        "\u{feff}<r>é𝄞\r\n</r>".encode_utf16().flat_map(u16::to_be_bytes).collect(),
        "<?xml-stylesheet title='encoding' href='a.xsl'?><r>e</r>".into(),
    ] {
        folder.write("in.xml", &bytes);
        let ours = folder.transform().unwrap().text;
        let peer = super::xsltproc(&folder.path("main.xsl"), &folder.path("in.xml")).unwrap();
        assert_eq!(
            Document::parse(&ours).unwrap().root().string(),
            Document::parse(&xml::decode(&peer).unwrap()).unwrap().root().string()
        );
    }
    assert!(xml::decode(b"<r>\xe9</r>").unwrap_err().message().contains("not valid UTF-8"));
    assert!(xml::decode(&declared("US-ASCII", b"\xe9")).is_err());
}

#[test]
fn a_path_stands_by_itself() {
    let document = Document::parse("<r xmlns:n='urn:n'><n:a>1</n:a><n:a b='&lt;'>2</n:a></r>").unwrap();
    let (path, control) = (XPath::compile("//m:a[. > 1]", &[("m", "urn:n")]).unwrap(), Control::default());
    assert!(path.gives_nodes() && path.bool(document.root(), &control).unwrap());
    assert_eq!(path.text(document.root(), &control).unwrap(), "2");
    let found = path.nodes(document.root(), &control).unwrap();
    assert_eq!(xml::markup(found[0]).unwrap(), r#"<n:a xmlns:n="urn:n" b="&lt;">2</n:a>"#);
    assert_eq!(XPath::compile("a[\n $v]", &[]).err().unwrap().place().unwrap().line_and_column(), (2, 2));

    control.cancel();
    assert_eq!(path.nodes(document.root(), &control).err().unwrap().message(), "cancelled");
}
