//! Hover, definitions, references, symbols and renames.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Editor, MAIN, SOURCE};

const LIBRARY: &str = "# Doubles a number.\n##   twice 2  =>  4\nlet twice x = 2 * x;\nlet four = twice 2;\n";

#[test]
fn hover_tells_types_and_docs() {
    let mut editor = Editor::new(&[("lib.iql", LIBRARY)]);
    let row = "{id: int, country: string, total: decimal, `Order Date`: date}";
    let cases = [
        ("count ord‸ers", format!("orders : [{row}]"), ""),
        ("[o‸ | o <- orders]", format!("o : {row}"), ""),
        ("[o.tot‸al | o <- orders]", "total : decimal".into(), ""),
        ("[o.tot‸al | o <- orders", "total : decimal".into(), ""),
        ("let v = [(o‸.id + | o <- orders; o.\nlet w = 1;", format!("o : {row}"), ""),
        ("let v = [o.id + | o <- ord‸ers];", format!("orders : [{row}]"), ""),
        ("sql \"select id from ord‸ers\"", format!("orders : [{row}]"), ""),
        ("/* One,\n * or so. */\nlet a‸ = 1;", "a : int".into(), "One,\nor so."),
        ("let v‸ = [(o.id, o.total) | o <- orders];", "v : [(int, decimal)]".into(), ""),
        ("<<orders, cou‸ntry>>", "<<orders, country>> : [(int, string)]".into(), ""),
        ("let n‸ame r = r.name;", "name : a -> b where a.name: b".into(), ""),
        (
            "import \"lib.iql\"; tw‸ice 1",
            "twice : number -> number".into(),
            "Doubles a number.\n\n```iql\ntwice 2  =>  4\n```",
        ),
        ("ta‸ke 1 [1]", "take : number -> [a] -> [a]".into(), "`take n bag`: The first `n` elements"),
        ("fil‸ter", "filter : (a -> bool) -> [a] -> [a]".into(), "The elements for which `keep` is true."),
        ("apply mer‸ge(1)", "pathway merge(a, b, merged, tag)".into(), "Merges two relations"),
        ("ver‸ify;", "verify".into(), "`verify;`: Tests the steps"),
        (
            "system s { schema t = {n: int}; } route r { wait s.t as m; propagate m‸ to s.t; }",
            "m : {n: int}".into(),
            "",
        ),
    ];
    for (script, heading, docs) in cases {
        let hover = editor.ask_in("hover", &format!("{SOURCE}{script}"));
        let (found, expected) =
            (hover["contents"]["value"].as_str().unwrap_or_default(), format!("```iql\n{heading}\n```\n\n{docs}"));
        assert!(found.starts_with(expected.trim_end()), "{script}: {found}");
    }
    assert_eq!(editor.ask_in("hover", "1 +‸ 2"), Value::Null);
}

#[test]
fn a_definition_is_found_in_the_script_its_imports_and_the_library() {
    let mut editor = Editor::new(&[("lib.iql", LIBRARY)]);
    let cases = [
        ("let a = 1;\nlet a = a + 1;\na‸;\nlet a = 3;", "main.iql:3 a"),
        ("let a = 1;\nlet a = a‸ + 1;", "main.iql:2 a"),
        ("let x = 1;\n[x‸\n| (x) <- [x]];", "main.iql:4 x"),
        ("let x = 1;\n[x\n| x <- [‸x]];", "main.iql:2 x"),
        ("let x = 1;\n[(x‸ +\n| x <- [1]; x >", "main.iql:4 x"),
        ("let f x = x;\nlet v = [f‸ o | o <- orders\nlet f = 1;", "main.iql:2 f"),
        ("pathway p(r) {\naddRel(<<$r‸>>, [", "main.iql:2 r"),
        ("sql \"select id from ord‸ers\"", "main.iql:1 orders"),
        ("\n<<ord‸ers, id>>", "main.iql:1 orders"),
        ("addAtt(<<orders, n>>, <<orders, id>>);\n<<orders, ‸n>>", "main.iql:2 <<orders, n>>"),
        ("pathway p(r) {\naddRel(<<$r‸>>, []); }", "main.iql:2 r"),
        ("system s {\nschema t = {n: int}; }\nsend s.t‸ insert {n: 1};", "main.iql:3 t"),
        ("import \"lib.iql\"; fo‸ur", "lib.iql:4 four"),
        ("import \"li‸b.iql\";", "lib.iql:1 "),
        ("fil‸ter", concat!(".cache/iql/library-", env!("CARGO_PKG_VERSION"), "/prelude.iql:5 filter")),
    ];
    for (script, expected) in cases {
        let found = editor.ask_in("definition", &format!("{SOURCE}{script}"));
        assert_eq!(editor.shown(&found), expected, "{script}");
    }
    assert_eq!(editor.ask_in("definition", "cou‸nt"), Value::Null);
}

#[test]
fn references_and_renames_reach_the_scripts_that_import_a_file() {
    let (other, stranger) = ("import \"../lib.iql\";\n{twice};", "import \"none.iql\"; let twice = 1;");
    let mut editor = Editor::new(&[("lib.iql", LIBRARY), ("more/other.iql", other), ("stranger.iql", stranger)]);
    let offset = editor.set(MAIN, "import \"lib.iql\";\ntw‸ice (let twice = 3 in twice);");
    for (with_definition, skipped) in [(true, 0), (false, 1)] {
        let found = editor.ask("references", MAIN, offset, json!({"context": {"includeDeclaration": with_definition}}));
        let found = found.unwrap().as_array().unwrap().iter().map(|it| editor.shown(it)).collect_vec();
        assert_eq!(
            found,
            ["lib.iql:3 twice", "lib.iql:4 twice", "main.iql:2 twice", "more/other.iql:2 twice"][skipped..]
        );
    }
    let expected = [
        ("lib.iql", LIBRARY.replace("let twice", "let double").replace("= twice", "= double")),
        (MAIN, "import \"lib.iql\";\ndouble (let twice = 3 in twice);".into()),
        ("more/other.iql", "import \"../lib.iql\";\n{twice: double};".into()),
    ];
    assert_eq!(editor.rename(MAIN, offset, "double").unwrap(), expected.map(|(name, text)| (name.into(), text)));
}

#[test]
fn a_rename_changes_every_spelling_of_one_name_and_no_other() {
    let mut editor = Editor::new(&[]);
    let cases = [
        ("[(x‸, [x | x <- [x]]) | x <- [1]]", "[(y, [x | x <- [y]]) | y <- [1]]"),
        ("[{x, z: (x)} | {x‸} <- [{x: 1}]]", "[{x: y, z: (y)} | {x: y} <- [{x: 1}]]"),
        ("let `a b‸` = 1; `a b`; let `a b` = 2; `a b`", "let y = 1; y; let `a b` = 2; `a b`"),
        ("source s‸ = [{s: 1}]; s; <<s>>; <<s, s>>; rejects s", "source y = [{s: 1}]; y; <<y>>; <<y, s>>; rejects y"),
        ("addRel(<<r‸>>, [1]); renameRel(<<r>>, q); q", "addRel(<<y>>, [1]); renameRel(<<y>>, q); q"),
        ("pathway p(r‸) { addRel(<<$r>>, [$r]); }", "pathway p(y) { addRel(<<$y>>, [$y]); }"),
        ("pathway p { addRel(<<r>>, [1]); } apply p; r‸", "pathway p { addRel(<<y>>, [1]); } apply p; y"),
        ("pathway p‸ { } let p = 1; apply p;", "pathway y { } let p = 1; apply y;"),
        ("language l { construct K(a‸) = edge(<<$a>>, _); }", "language l { construct K(y) = edge(<<$y>>, _); }"),
        ("activity A‸(i = [1]) = i rejects i -- A; reasons A", "activity y(i = [1]) = i rejects i -- y; reasons y"),
        (
            "route r(o) { wait o as m‸ by m.id; transform m with \\x -> before m as m; propagate m to o; }",
            "route r(o) { wait o as y by y.id; transform y with \\x -> before y as y; propagate y to o; }",
        ),
    ];
    for (script, expected) in cases {
        let offset = editor.set(MAIN, script);
        assert_eq!(editor.rename(MAIN, offset, "y"), Ok(vec![(MAIN.into(), expected.into())]));
    }
}

#[test]
fn a_rename_that_could_change_the_meaning_is_refused() {
    let mut editor = Editor::new(&[("view.sql", "select * from T")]);
    let cases = [
        ("let a‸ = 1; [a + b | b <- [2]]", "b", "would mean something else"),
        ("let b = 1; [a + b | a‸ <- [2]]", "b", "would mean something else"),
        ("\\a‸ b -> 1", "b", "would mean something else"),
        ("let a‸ = 1; let b = 2;", "b", "there is a `b` already"),
        ("let a‸ = 1;", "then", "is a keyword"),
        ("let a‸ = 1;", "trace", "is a keyword"),
        ("let a‸ = 1;", "count", "a name of the library"),
        ("let a‸ = 1;", "1 + x", "is not a name"),
        ("let a‸ = 1;", "", "is not a name"),
        ("cou‸nt [1]", "b", "belongs to the library"),
        ("{a‸: 1}", "b", "cannot be renamed"),
        ("nope‸", "b", "no statement spells out"),
        ("let t‸ = [{n: 1}]; sql \"select n from t\"", "b", "SQL has the word `t`"),
        ("let t‸ = [{n: 1}]; import \"view.sql\";", "b", "SQL has the word `t`"),
        ("source s‸ = [{n: 1}]; let p = trace origin _ in s; p.s", "b", "may also be meant"),
        ("let a‸ = 1; (a +);", "b", "has a syntax error"),
        ("[a | a‸ <- [1]; (a +)]", "b", "has a syntax error"),
    ];
    for (script, new, why) in cases {
        let offset = editor.set(MAIN, script);
        let refusal = editor.rename(MAIN, offset, new).expect_err(script);
        assert!(refusal.contains(why), "{script}: {refusal}");
    }
    let range = editor.ask_in("prepareRename", "let größe = 1; grö‸ße");
    assert_eq!(editor.bytes(MAIN, &range), 17..24);
    assert!(editor.ask("prepareRename", MAIN, 1, json!({})).is_err());
}

#[test]
fn the_outline_has_each_definition() {
    let script = format!(
        "{SOURCE}let (a, f) = (1, upper);\naddRel(<<r>>, [1]);\nsystem s {{ schema t = {{n: int}}; }}\nlet b = (;"
    );
    let client = json!({"textDocument": {"documentSymbol": {"hierarchicalDocumentSymbolSupport": true}}});
    let mut editor = Editor::with(&[], json!({"capabilities": client}));
    let nested = editor.ask_in("documentSymbol", &script);
    let names = |symbols: &Value| symbols.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).join(" ");
    assert_eq!((names(&nested), names(&nested[4]["children"])), ("orders a f <<r>> s b".into(), "s.t".into()));
    assert_eq!(&script[editor.bytes(MAIN, &nested[2]["range"])], "let (a, f) = (1, upper)");
    assert_eq!((&script[editor.bytes(MAIN, &nested[2]["selectionRange"])], &nested[2]["kind"]), ("f", &json!(12)));
    assert_eq!(names(&Editor::new(&[]).ask_in("documentSymbol", &script)), "orders a f <<r>> s s.t b");
}
