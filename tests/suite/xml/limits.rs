//! Up to each limit things work, and past it comes an error. A test's thread has a stack of 2 MB.

use iql::Control;
use iql::xml::{Document, XPath};

use super::Folder;

const IDENTITY: &str =
    r#"<x:template match="@* | node()"><x:copy><x:apply-templates select="@* | node()"/></x:copy></x:template>"#;

#[track_caller]
fn refused<T>(result: iql::xml::Result<T>, message: &str) {
    let error = result.err().expect("it is refused");
    assert!(error.message().contains(message), "{error}");
}

fn nested(start: &str, inside: &str, end: &str, depth: usize) -> String {
    [&start.repeat(depth), inside, &end.repeat(depth)].concat()
}

fn numbered(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

#[test]
fn entities() {
    let tower = |levels: usize, width: usize, lowest: &str| {
        let upper = numbered(levels, |it| format!("<!ENTITY e{} '{}'>", it + 1, format!("&e{it};").repeat(width)));
        Document::parse(&format!("<!DOCTYPE r [<!ENTITY e0 '{lowest}'>{upper}]><r>&e{levels};</r>"))
    };
    assert_eq!(tower(9, 2, "ab").unwrap().root().string().len(), 1024);
    refused(tower(10, 1, "ab"), "nest 10 deep");
    refused(tower(9, 10, &"a".repeat(1000)), "32 MiB");
    refused(tower(1, 50_000, &"a".repeat(50_000)), "32 MiB");
    refused(tower(1, 1, "&e1;"), "nest 10 deep");
    refused(Document::parse("<!DOCTYPE r [<!ENTITY % e '&#37;e;'> %e;]><r/>"), "nest 10 deep");
    refused(Document::parse("<!DOCTYPE r [<!ENTITY e '&e;'><!ATTLIST r a CDATA '&e;'>]><r/>"), "nest 10 deep");
}

#[test]
fn depth_of_documents() {
    let deepest = nested("<a>", "x", "</a>", 2000);
    for method in ["xml", "html"] {
        let output = Folder::with(&format!("<x:output method='{method}'/>{IDENTITY}"), &deepest).transform().unwrap();
        assert!(output.text.contains(&deepest));
    }
    for depth in [2001, 100_000] {
        refused(Document::parse(&nested("<a>", "", "</a>", depth)), "may nest 2000 deep");
    }
}

#[test]
fn depth_of_stylesheets() {
    for (start, end) in [("<x:if test='1'>", "</x:if>"), ("<x:for-each select='.'>", "</x:for-each>"), ("<i>", "</i>")]
    {
        assert!(Folder::with(&nested(start, "hit", end, 1990), "<r/>").transform().unwrap().text.contains("hit"));
    }
    let folder = Folder::with("<x:import href='0.xsl'/><x:template match='/'/>", "<r/>");
    for index in 0..100 {
        let module = format!("<x:import href='{}.xsl'/><x:template match='/'/>", index + 1);
        folder.write(&format!("{index}.xsl"), super::stylesheet(&module));
    }
    refused(folder.load(), "nested 100 deep");
}

#[test]
fn depth_of_paths() {
    let document = Document::parse(&nested("<a b='1'>", "", "</a>", 300)).unwrap();
    let holds = |path: String| XPath::compile(&path, &[])?.bool(document.root(), &Control::default());
    assert!(holds(nested("0 or 1 and 1 = 0 < 1 + 1 * -count(/a[@b = 2] | /a[", "0", "])", 32)).is_ok());
    assert!(holds(nested("/a[@b = ", "1", "]/a[@b = 1]/a[@b = 1]/a[@b = 1]/a[@b = 1]/@b", 64)).unwrap());
    assert!(holds(nested("a[", "a", "]", 64)).unwrap());
    assert!(holds("/a".repeat(256)).unwrap() && holds("/a[@b = 1]".repeat(256)).unwrap());
    for operator in [" + 1", " or 1", " and 1"] {
        assert!(holds(format!("1{}", operator.repeat(20_000))).unwrap());
    }
    assert!(holds("-".repeat(20_000) + "1").unwrap());
    refused(holds(nested("(", "1", ")", 65)), "may nest 64 deep");
    refused(holds("/a".repeat(257)), "may have 256 steps");
    refused(holds(format!("1{}", " = 1".repeat(100))), "may chain 64 comparisons");
    refused(holds(nested("(", "1", &format!("{}) + 0", " = 1".repeat(60)), 60)), "may chain 64 comparisons");
}

#[test]
fn width_of_elements() {
    let attributes = |count| format!("<r{}/>", numbered(count, |it| format!(" a{it}=\"\"")));
    let namespaces = |count| format!("<r{}/>", numbered(count, |it| format!(" xmlns:n{it}=\"urn:{it}\"")));
    for widest in [attributes(2000), namespaces(500)] {
        assert!(Folder::with(IDENTITY, &widest).transform().unwrap().text.contains(&widest));
    }
    for count in [2001, 60_000] {
        refused(Document::parse(&attributes(count)), "may have 2000 attributes");
        refused(Document::parse(&namespaces(count / 4 + 1)), "may have 500 namespaces");
    }
    let declaring = |end: &str| numbered(600, |it| format!("<a xmlns:n{it}='urn:n'{end}"));
    refused(Document::parse(&(declaring(">") + &"</a>".repeat(600))), "may have 500 namespaces");
    assert!(Document::parse(&format!("<r>{}</r>", declaring("/>"))).is_ok());

    let adding = "<x:for-each select='//a'><x:attribute name='a{position()}'/></x:for-each>";
    refused(Folder::with(adding, &format!("<r>{}</r>", "<a/>".repeat(2001))).transform(), "may have 2000 attributes");
}

/// A template that calls itself while the test holds, with `$v` as at first and then as next.
fn recursion(first: &str, test: &str, body: &str, next: &str) -> iql::xml::Result<String> {
    let template = format!(
        r#"<x:template match="/" name="t"><x:param name="v" select="{first}"/><x:if test="{test}">{body}
           <x:call-template name="t"><x:with-param name="v" select="{next}"/></x:call-template></x:if></x:template>"#
    );
    Folder::with(&template, "<r/>").transform().map(|output| output.text)
}

#[test]
fn recursion_of_templates() {
    assert_eq!(recursion("9999", "$v", "<i/>", "$v - 1").unwrap().matches("<i/>").count(), 9999);
    refused(recursion("1", "$v", "", "$v + 1"), "may nest 10000 deep");
    let wrapping = "<x:template match='/'><i><x:apply-templates select='.'/></i></x:template>";
    refused(Folder::with(wrapping, "<r/>").transform(), "may nest 10000 deep");
    let key = "<x:key name='k' match='*' use=\"key('k', 1)\"/><x:template match=\"key('k', 1)\"/>";
    refused(Folder::with(key, "<r/>").transform(), "depends on itself");
}

#[test]
fn size() {
    refused(Document::parse(&"\0".repeat((1 << 30) + 1)), "1 GiB");
    refused(recursion("str:padding(10000000000)", "1", "", "1"), "a text may have 1 GiB");
    refused(recursion("str:padding(200000)", "1", "<x:value-of select='$v'/>", "$v"), "1 GiB of text");
}

#[test]
fn an_output_may_pass_its_limit_after_its_last_start_tag() {
    let name = "n".repeat(1 << 20);
    let template = format!(r#"<x:template match="*"><{name}><x:apply-templates/></{name}></x:template>"#);
    refused(Folder::with(&template, &nested("<a>", "", "</a>", 1030)).transform(), "an output may have 2 GiB");
}

#[test]
fn a_transformation_can_be_cancelled() {
    let endless = nested("<x:for-each select='//a'>", "", "</x:for-each>", 8);
    let (stylesheet, control) = (Folder::with(&endless, "").load().unwrap(), Control::default());
    std::thread::scope(|scope| {
        let running = scope.spawn(|| stylesheet.transform(&format!("<r>{}</r>", "<a/>".repeat(100)), &[], &control));
        std::thread::sleep(std::time::Duration::from_millis(50));
        control.cancel();
        refused(running.join().unwrap(), "cancelled");
    });
}
