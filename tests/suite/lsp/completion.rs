//! What is offered in half-written scripts.

use itertools::Itertools;
use serde_json::json;

use super::{Editor, MAIN, SOURCE};

const COLUMNS: &str = "id country total `Order Date`";
const SYSTEMS: &str = "system hr { schema person = {id: int, name: string} key (id); schema unit = {code: string}; }\n";

fn offered(editor: &mut Editor, script: &str) -> Vec<String> {
    let list = editor.ask_in("completion", &format!("{SOURCE}{script}"));
    list["items"].as_array().unwrap().iter().map(|item| item["label"].as_str().unwrap().into()).collect()
}

/// Each script and all that it is offered, or with `...` what comes first.
fn expect(files: &[(&str, &str)], cases: &[(&str, &str)]) {
    let mut editor = Editor::new(files);
    let wrong = cases.iter().filter_map(|(script, expected)| {
        let found = offered(&mut editor, script).join(" ");
        let fits = expected.strip_suffix("...").map_or(found == *expected, |start| found.starts_with(start));
        (!fits).then(|| format!("{script}\n  expected {expected}\n  found    {found:.200}"))
    });
    let wrong = wrong.collect_vec();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn fields_come_from_the_type_however_broken_the_statement() {
    let decoy = "let decoy = [{a: 1}];\n";
    let cases = [
        "[x.‸ | x <- orders]",
        "[x.‸ | x <- orders",
        "let v = [x.‸ | x <- orders;\nlet w = 1;",
        "let v = [x.‸ | x <- orders\ncount v;",
        "let v = 1\n[x.id | x <- orders; x.‸",
        "[x.id | x <- orders; x.total > 1 and x.‸",
        "[(x.id, upper (x.‸ | x <- orders]",
        "[{a: x.‸, b: } | x <- orders];",
        "[if x.‸ | x <- orders];",
        "[x.id\n  | x <- orders;\n    x.‸\n];",
        "map (\\x -> x.‸) orders;",
        "orders |> filter (\\x -> x.‸",
        "let x = max orders in x.‸",
        "[y.row.‸ | x <- orders; let y = {row: x}];",
        "[x.‸ | (_, xs) <- group [(r.id, r) | r <- orders]; x <- xs];",
        "[x.‸ | x <- records <<orders>>];",
        "export [x.‸ | x <- orders]",
        "activity A(input = orders) = [x | x <- input; require x.‸",
        "trace origin x in orders where x.‸",
        "pathway p(r) { addRel(<<$r>>, [x.‸ | x <- orders]",
        "let v = sql \"select * from orders\"; [x.‸ | x <- v];",
        "[o.‸",
        "let v = [x.‸ |\nx <- orders];",
        "let v = [x.‸ |\nx <- orders\nlet w = 1;",
        "let v = [{a: x.‸,\nb: 2}\n|\ny <- decoy;\nx <- orders];",
    ];
    let scripts = cases.map(|case| format!("{decoy}{case}"));
    expect(&[], &scripts.iter().map(|script| (&**script, COLUMNS)).collect_vec());
}

#[test]
fn fields_follow_the_schema_and_what_is_typed() {
    expect(
        &[("lib.iql", "let people = [{name: \"Ann\", address: {city: \"Lyon\"}}];")],
        &[
            ("[o.cou‸", "country"),
            ("[o.cou‸ntry | o <- orders]", "country"),
            ("[o.ord‸ | o <- orders]", "`Order Date`"),
            ("[o.`Order D‸ | o <- orders]", "`Order Date`"),
            ("[o.id.‸ | o <- orders]", ""),
            ("[1 | {to‸} <- orders]", "total toDecimal..."),
            ("import \"lib.iql\"; [p.address.‸ | p <- people]", "city"),
            ("addAtt(<<orders, tax>>, <<orders, total>>); [o.t‸ | o <- orders]", "total tax"),
            (
                "renameAtt(<<orders, total>>, due); renameRel(<<orders>>, sales); [s.‸ | s <- sales]",
                "id country due `Order Date`",
            ),
            (
                "source far(zip: string) from \"https://localhost/a.csv\"; source near = [{z: 1}]; [n.‸ | n <- near]",
                "z",
            ),
        ],
    );
}

#[test]
fn names_and_keywords_fit_the_place() {
    expect(
        &[],
        &[
            ("let old = 1; [o‸ | other <- orders]; let older = 2;", "other old orders optional"),
            ("let f outer = \\(one, _) -> o‸;", "one outer orders optional"),
            ("[1 | over <- [1]] ++ ov‸", ""),
            ("let `my view` = 1; let `if` = 2; my‸", "`my view`"),
            ("so‸", "source sort sortBy"),
            ("1 + so‸", "sort sortBy"),
            ("addAt‸", "addAtt addAttribute"),
            ("source s ‸", "from key with"),
            ("trace ‸", "affect impact missing origin"),
            ("trace origin _ in orders wh‸", "where"),
            ("[x | x <- orders; req‸", "require"),
            ("pathway mine { } apply m‸", "mine merge"),
            ("pathway p { fo‸", "for foreignKey formatDate"),
            ("let ‸", ""),
            ("# so‸", ""),
            ("\"so‸\"", ""),
        ],
    );
}

#[test]
fn schemes_columns_options_and_files_are_offered_where_they_belong() {
    expect(
        &[("data/a b.csv", "x\n1\n"), ("data/.hidden", ""), ("lib.iql", "")],
        &[
            ("count <<‸", "<<orders>> <<orders, id>> <<orders, country>> <<orders, total>> <<orders, `Order Date`>>"),
            ("count <<orders,c‸", "<<orders, country>>"),
            ("count <<orders, t‸>>;", "<<orders, total"),
            ("delAtt(<<orders, total>>, void); <<orders, t‸", ""),
            ("source s key (‸) from \"data/a b.csv\";", "x"),
            ("source s key (id, c‸) from \"orders.csv\";", "country"),
            ("source s(t‸) from \"orders.csv\";", "total"),
            ("source s(total: d‸) from \"orders.csv\";", "decimal date"),
            ("source s(a: int, b: int) key (‸) = [(1, 2)];", "a b"),
            ("target t key (‸) = [{n: o.id} | o <- orders] to \"t.csv\";", "n"),
            ("trace origin _ in orders on ‸", COLUMNS),
            ("trace origin _ in [(1, o) | o <- orders] on ‸;", "1 2"),
            ("trace origin _ in [(1, o) | o <- orders] on 2.c‸;", "country"),
            ("source s from \"a.csv\" with {d‸", "delimiter decimal dateFormat"),
            ("source s from \"a.xlsx\" with {header: true, s‸};", "sheet skip"),
            ("export orders to \"a.csv\" with {b‸}", "bom"),
            ("source s from \"‸", "data/ lib.iql orders.csv"),
            ("source s from \"data/‸\";", "a b.csv"),
            ("import \"l‸\";", "lib.iql"),
            ("sql \"\"\"select cou‸ from orders\"\"\"", "country"),
            ("let t = [{z: 1}]; sql \"select o.‸ from t join orders AS o on true\"", COLUMNS),
            ("let t = [{z: 1}]; sql \"select 1 from t, orders o where t.‸\"", "z"),
        ],
    );
}

#[test]
fn routes_know_systems_and_messages() {
    let cases = [
        ("route r { wa‸", "wait"),
        ("route r { wait h‸", "hr"),
        ("route r { wait hr.‸", "person unit"),
        ("route r { wait hr.person as p; transform p with \\q -> q.‸ }", "id name"),
        ("route r { wait hr.person as p; transform p with \\q -> {n: q.name} as m; if (m.‸", "n"),
        ("route r {\n  wait hr.unit as u;\n  filter u with \\x -> (before u).‸\n  propagate u to hr.unit;\n}", "code"),
        ("route r { wait hr.person as mine; propagate mi‸", "mine min minBy minute"),
        ("route r { wait hr.person as p; propagate p to hr.unit as ‸", "delete insert update"),
        ("send ‸", "hr"),
        ("send hr.u‸", "unit"),
        ("source s from hr.‸", "person unit"),
        ("source s from hr.unit; [x.‸ | x <- s]", "code"),
        ("dependency d = forwardI‸", "forwardIf forwardIfAs"),
        ("system s { schema t = {a: int, b: int} key (‸); }", "a b"),
        ("system s { schema t = {a: st‸", "string"),
    ];
    let scripts = cases.map(|(script, _)| format!("{SYSTEMS}{script}"));
    expect(&[], &scripts.iter().zip(cases).map(|(script, (_, expected))| (&**script, expected)).collect_vec());
}

#[test]
fn an_item_replaces_what_is_typed_and_tells_its_type() {
    let mut editor = Editor::new(&[]);
    let item = editor.ask_in("completion", &format!("{SOURCE}[(\"😀\", o.to‸) | o <- orders];"))["items"][0].take();
    assert_eq!(item["detail"], "decimal");
    assert_eq!(editor.edited(MAIN, &json!([item["textEdit"]])), format!("{SOURCE}[(\"😀\", o.total) | o <- orders];"));
    for (typed, filter, whole) in
        [("`Or‸`", None, "`Order Date`"), ("Or‸", Some("Order Date`"), "`Order Date`"), ("`i‸`", Some("`id"), "id")]
    {
        let item = editor.ask_in("completion", &format!("{SOURCE}[o.{typed} | o <- orders];"))["items"][0].take();
        assert_eq!(item["filterText"].as_str(), filter);
        assert_eq!(editor.edited(MAIN, &json!([item["textEdit"]])), format!("{SOURCE}[o.{whole} | o <- orders];"));
    }
    let offset = editor.set(MAIN, "1 <‸");
    let triggered = editor.ask("completion", MAIN, offset, json!({"context": {"triggerCharacter": "<"}}));
    assert_eq!(triggered.unwrap()["items"], json!([]));
}
