//! What `iql::assist` tells of a session, as the REPL and the pages ask it.

use iql::assist::highlight;
use iql::{Options, Script, Session};
use itertools::Itertools;

fn session() -> Session {
    let mut session = Session::new(Options::default()).unwrap();
    let script = "source staff(id: int, pay: decimal) key (id) = [(1, 2.50)];\n## Those who earn.\nlet paid = [s | s <- staff];\n\
        addRel(<<teams>>, [\"a\"]); system hr { schema person = {name: string}; }";
    session.evaluate(&Script::new("entry", script)).unwrap();
    session
}

#[test]
fn highlighting_knows_where_a_word_is_a_keyword() {
    let text = "source key key (from) from \"a\"; # c\ntrace origin null in f r.if <<a, in>> on 1 + ¤ \"open";
    let classes =
        highlight(text).into_iter().map(|(range, class)| format!("{}:{}", &text[range], class.name())).join(" ");
    let expected = "source:keyword key:name key:keyword (:punctuation from:name ):punctuation from:keyword \"a\":string \
        ;:punctuation # c:comment trace:keyword origin:keyword null:constant in:keyword f:function r:name .:punctuation \
        if:field <<:scheme a:scheme ,:scheme in:scheme >>:scheme on:keyword 1:number +:operator ¤:invalid \"open:string";
    assert_eq!(classes, expected);
}

#[test]
fn an_entry_is_completed_on_top_of_the_session() {
    let session = session();
    let offered = |entry: &str| {
        session.complete(&Script::new("entry", entry), entry.len()).items.into_iter().map(|item| item.text).join(" ")
    };
    assert_eq!(offered("[1 | x <- paid; x."), "id pay");
    assert_eq!(offered("let pair = 1; pai"), "pair paid");
    assert_eq!(offered("<<t"), "<<teams>>");
    assert_eq!(offered("send hr."), "person");
}

#[test]
fn an_expression_has_an_exact_type_and_a_function_a_general_one() {
    let mut session = session();
    let mut type_of =
        |text| session.type_of(&Script::new("entry", text)).unwrap_or_else(|errors| errors[0].title.clone());
    assert_eq!(type_of("[(s.id / 2, s.pay) | s <- paid]"), "[(float, decimal)]");
    assert_eq!(type_of("div 1 0"), "int");
    assert_eq!(type_of("map"), "(a -> b) -> [a] -> [b]");
    assert_eq!(type_of("nope"), "unknown name `nope`");
    assert_eq!(type_of("let a = 1"), "only one expression has a type");
}

#[test]
fn every_name_of_the_library_has_docs() {
    let fresh = Session::new(Options::default()).unwrap();
    let mut bare =
        fresh.names().filter(|name| fresh.describe(name).is_none_or(|it| it.docs.is_empty() || it.ty.is_empty()));
    assert_eq!(bare.join(" "), "");
    let session = session();
    assert_eq!(session.describe("paid").unwrap().to_string(), "paid : [{id: int, pay: decimal}]\n\nThose who earn.");
    assert_eq!(session.describe("<<staff,pay>>").unwrap().ty, "[(int, decimal)]");
    assert_eq!(session.describe("nope"), None);
}

#[test]
fn the_relations_come_with_their_columns() {
    let relations = session().relations();
    let listed = relations.iter().map(|it| format!("{} {} {:?} {}", it.kind, it.name, it.key, it.ty)).collect_vec();
    let expected = [
        "source staff [\"id\"] [{id: int, pay: decimal}]",
        "Rel <<teams>> [] [string]",
        "view paid [] [{id: int, pay: decimal}]",
    ];
    assert_eq!(listed, expected);
    assert_eq!(relations[0].columns[1], ("pay".into(), "decimal".into()));
}
